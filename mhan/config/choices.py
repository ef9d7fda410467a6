"""The attentions, sources of vectors and updates that a user can name. A new one is one line here.

The code is named by a string, so that reading a config imports none of it.
"""

from enum import StrEnum
from typing import NamedTuple

from mhan.errors import MhanError, did_you_mean

# Each turns scores (items,) and segment lengths (segments,) into weights (items,).
ATTENTIONS = {
    "softmax": "mhan.network.attention:softmax",
    "entmax": "mhan.network.attention:entmax15",
    "sparsemax": "mhan.network.attention:sparsemax",
}

# The encoder classes that this process has passed in a config, as `module:Class`.
PASSED_ENCODERS: dict[str, type] = {}


class Source(NamedTuple):
    """A source of vectors. `build` makes an Embedding from its settings, the documents and a seed."""

    build: str
    # It is made from the user's documents.
    needs_text: bool = False
    # Each language gets a separate table, even under the same settings.
    per_language: bool = False
    # Its vectors are trained with the network.
    trainable: bool = False
    # One table covers every language, also those that the config does not name.
    universal: bool = False


SOURCES = {
    "multilingual": Source("mhan.embeddings.sources:multilingual", universal=True),
    "minilm": Source("mhan.embeddings.sources:minilm", universal=True),
    "learned": Source("mhan.embeddings.sources:learned", needs_text=True, trainable=True),
    "fasttext": Source("mhan.embeddings.sources:fasttext", needs_text=True, per_language=True),
}
_FILE = Source("mhan.embeddings.sources:from_file")


def source_of(name: str) -> Source:
    """Look up a source of vectors. A name that is not listed is the path of a vector file."""
    return SOURCES.get(name, _FILE)


class Update(StrEnum):
    """Which of a trained model's weights an extension may change. New weights always learn."""

    NEW = "new"
    HEADS = "heads"
    ALL = "all"

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise MhanError(f'update is "{value}"; {did_you_mean(str(value), list(cls))}')

    @property
    def moves_heads(self) -> bool:
        """May the old label sets change: their scorers, their combiners and which labels they have?"""
        return self is not Update.NEW

    @property
    def moves_layers(self) -> bool:
        """May the old encoders, attention, residuals and learned vectors change?"""
        return self is Update.ALL
