"""The model folder: manifest, arrays and atomic saving."""
