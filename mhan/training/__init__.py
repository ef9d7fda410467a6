"""Training with Lightning; the lexical term, extension and adaptation."""
