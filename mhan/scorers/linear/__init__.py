"""The lexical term: a linear model on hashed n-grams, its features and its solver."""
