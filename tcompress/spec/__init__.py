"""What users ask for: bounds, missing values, packing and options, and the tolerance that follows from them."""
