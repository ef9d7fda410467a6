"""Classify documents in many languages with one Hierarchical Attention Network."""

__version__ = "0.1.0"
