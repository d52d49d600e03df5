"""One page that shows what compression changed."""
