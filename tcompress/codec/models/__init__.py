"""The models that approximate a chunk. `base` says what one is, and `registry` lists them."""
