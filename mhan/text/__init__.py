"""Splits text into sentences and words with their offsets, and detects and names languages."""
