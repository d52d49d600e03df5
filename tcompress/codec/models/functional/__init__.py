"""The functional model: a spline over the space in which a mesh lies, whatever its nodes."""
