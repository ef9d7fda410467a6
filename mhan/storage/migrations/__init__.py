"""All that is needed to open what earlier releases stored. No other package knows of their formats."""

from mhan.storage.layout import FORMAT, Stored
from mhan.storage.migrations import format_3, formats_1_and_2

# Before format 4, the linear models and label trees were in the file of this name.
OLD_GROUP = "lexical"


def migrate(stored: Stored) -> Stored:
    """Convert a stored model of any format to the current one, without changing its scores."""
    version = stored.manifest["format"]
    if version == FORMAT:
        return stored
    return format_3.migrate(stored if version == 3 else formats_1_and_2.migrate(stored))
