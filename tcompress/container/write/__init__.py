"""Writing a .tcz file, and recovering a damaged one."""
