"""All that is needed to open what earlier releases stored. No other package knows of their formats."""

from mhan.storage.layout import FORMAT, Stored
from mhan.storage.migrations import format_3, formats_1_and_2

# The file that holds what `scorers` does now.
OLD_GROUP = "lexical"


def migrate(stored: Stored) -> Stored:
    """A model of any format, in the current one. No score changes."""
    version = stored.manifest["format"]
    if version == FORMAT:
        return stored
    return format_3.migrate(stored if version == 3 else formats_1_and_2.migrate(stored))
