"""Whole folders. A packed tree mirrors its source, and a manifest in it says what each file stands for."""
