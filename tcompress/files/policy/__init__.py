"""A policy: the keywords of `encode_file` for many files and variables, as rules in a TOML file."""
