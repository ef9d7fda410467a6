"""A linear model on hashed n-grams: its features, its solver and its scorers."""
