"""The models of later tiers, which continue what the coarser tier has begun."""
