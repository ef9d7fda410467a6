"""Explanations that draw themselves."""

from mhan.inference import results


class Explanation(results.Explanation):
    """A prediction with its attention and evidence."""


class Explanations(list[Explanation]):
    """Several explanations."""
