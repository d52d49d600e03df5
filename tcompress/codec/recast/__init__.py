"""Chunks whose values are first brought into a form that suits the models better."""
