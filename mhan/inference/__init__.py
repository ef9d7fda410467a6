"""A model to predictions and explanations."""
