"""Writing a compressed file, or a part of it, as an ordinary file."""
