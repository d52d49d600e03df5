"""Cross approximation: a tensor train from a few fibres of a tensor that is too large to form."""
