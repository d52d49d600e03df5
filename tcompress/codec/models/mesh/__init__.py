"""The mesh predictor: each node from its nearest neighbours in space, coarse to fine."""
