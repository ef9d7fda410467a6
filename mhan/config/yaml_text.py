"""Read YAML with every scalar as a string, so that `no` stays Norwegian and `007` a label."""

import re
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from mhan.errors import MhanError
from mhan.system.decoding import decode

MAX_BYTES = 2**20
MAX_VALUES = 200_000
MAX_DEPTH = 20
_TOO_DEEP = f"nested over {MAX_DEPTH} levels deep; remove the extra levels"
Key = tuple[str, ...]


@dataclass
class Parsed:
    """A YAML document, and the line of each key."""

    place: str
    value: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    _values: int = 0

    def convert(self, node: Node, key: Key) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or len(key) > MAX_DEPTH:
            raise MhanError(
                f"{self.place}: with its aliases written out it has over {MAX_VALUES:,} values or "
                f"{MAX_DEPTH} levels; remove the aliases that refer to each other"
            )
        if isinstance(node, SequenceNode):
            items = [self.convert(item, (*key, str(index))) for index, item in enumerate(node.value)]
            return [raw.value if item is None else item for item, raw in zip(items, node.value, strict=True)]
        if isinstance(node, MappingNode):
            return self._convert_mapping(node, key)
        return (
            None if getattr(node, "style", None) is None and node.value in ("", "~", "null") else node.value
        )

    def _convert_mapping(self, node: MappingNode, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        written: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            if not isinstance(name, str):
                raise MhanError(f"{self.place}:{line}: a key must be plain text; put it in quotes")
            if name in written:
                raise MhanError(f'{self.place}:{line}: the key "{name}" stands twice; keep one')
            self.lines[(*key, name)] = line
            value = self.convert(value_node, (*key, name))
            bases = value if isinstance(value, list) else [value]
            if name == "<<" and all(isinstance(base, dict) for base in bases):
                for base in bases:
                    merged = base | merged
            else:
                written[name] = value
        return merged | written


def parse_yaml(text: str, place: str) -> Parsed:
    parsed = Parsed(place)
    # The parser takes quadratic time over open brackets.
    if (
        max(accumulate(1 if mark in "[{" else -1 for mark in re.findall(r"[\[\]{}]", text)), default=0)
        > 10 * MAX_DEPTH
    ):
        raise MhanError(f"{place}: {_TOO_DEEP}")
    try:
        node = YAML(typ="base", pure=True).compose(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        where = f"{place}:{mark.line + 1}" if mark else place
        raise MhanError(
            f"{where}: not valid YAML ({problem}); check the indentation, brackets and quotes"
        ) from None
    except RecursionError:
        raise MhanError(f"{place}: {_TOO_DEEP}") from None
    parsed.value = None if node is None else parsed.convert(node, ())
    return parsed


def read_yaml(path: Path) -> Parsed:
    return parse_yaml(read_text(path), str(path))


def read_text(path: Path) -> str:
    """Read a small file of settings, in any encoding."""
    if not path.is_file():
        raise MhanError(f"{path}: no such file; check the path")
    if path.stat().st_size > MAX_BYTES:
        raise MhanError(f"{path}: larger than {MAX_BYTES:,} bytes; name many files with a glob")
    return decode(path.read_bytes(), path)
