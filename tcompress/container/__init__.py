"""The .tcz file, and the blob that holds a single array."""
