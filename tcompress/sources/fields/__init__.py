"""Telling fields, which may be lossy, from the variables that stay exact."""
