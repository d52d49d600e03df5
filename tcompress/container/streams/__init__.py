"""Variables that grow by a step at a time."""
