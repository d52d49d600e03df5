"""The library for C, C++ and Fortran. Its C code only copies values and passes messages: the rest is done here."""
