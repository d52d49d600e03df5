"""What every compiled kernel stands on."""
