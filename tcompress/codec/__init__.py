"""One chunk to bytes and back. `chunk` is the way in, and loads numba; `settings` does not."""
