"""A pretrained transformer, which turns passages of text into vectors."""
