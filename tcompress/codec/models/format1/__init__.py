"""Decoders of the models that only format 1 wrote. Stored chunks need them for ever, and no encoder does."""
