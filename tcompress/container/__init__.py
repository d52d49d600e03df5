"""The .tcz file: frames, index, variables, chunk plan and thread pool."""
