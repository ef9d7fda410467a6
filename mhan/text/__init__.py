"""A string to sentences and words, with offsets; language codes and detection."""
