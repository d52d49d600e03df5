"""Reading a .tcz file."""
