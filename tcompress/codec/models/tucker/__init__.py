"""The Tucker model: a quantised core, and a learned or fixed basis along each axis."""
