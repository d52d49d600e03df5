"""Compressed files of either kind, .tcz or filtered, behind `interface.Archive`."""
