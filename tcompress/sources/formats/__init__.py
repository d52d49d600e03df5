"""The formats of source files. Each implements `interface.Format`, and is listed in `registry.FORMATS`."""
