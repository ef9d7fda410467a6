"""Labels' names, found in the text: whole, inflected, inside compounds, or in scripts without spaces.

Training tells how often each label was right when its name was found.
"""

from mhan.scorers.tree.names.index import NameIndex, index_names

__all__ = ["NameIndex", "index_names"]
