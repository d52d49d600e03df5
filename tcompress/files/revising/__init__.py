"""Archives that grow and age: appending files to one, and loosening its bounds."""
