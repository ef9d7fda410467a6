"""The models that score labels, which a classifier combines."""
