"""The parts of a mended chunk, and its decoder. `mending` is the encoder."""
