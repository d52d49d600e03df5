"""Chunks that come back bit for bit."""
