"""The context entropy coder that every model shares. `integers` is the way in."""
