"""Benchmarks. `python -m bench` sets the codec beside its peers; each other script has its own command."""
