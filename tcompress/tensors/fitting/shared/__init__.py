"""Functional trains whose input cores are shared by any number of outputs. The codec fits with them too."""
