"""Files to documents and back: formats, columns, labels, splits and checks."""
