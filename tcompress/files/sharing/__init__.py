"""Steps and blocks of one field, which are separate datasets, stored in shared chunks."""
