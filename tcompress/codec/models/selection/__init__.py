"""Which model a field gets. Start at `choice`. Only the encoder needs this package."""
