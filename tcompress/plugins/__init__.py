"""Thin adapters to the libraries that scientists already use."""
