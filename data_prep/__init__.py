"""Recipes that turn public corpora into the standard JSON Lines: `python -m data_prep NAME --out DIR`."""
