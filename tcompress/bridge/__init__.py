"""How C code reaches this package: it starts a helper process, and talks to it over a socket pair.

The HDF5 plugin and the library for C and Fortran both work so. No Python runs inside the calling program.
"""
