"""A Label Studio project's labelling config: what it asks for, and how it writes labels."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from mhan.data.answers import NO_LABEL
from mhan.data.label_set import LabelSet
from mhan.errors import MhanError
from mhan.io.answer_columns import queue_column
from mhan.io.notations import PATH_SEPARATOR

# A choice with those above it, as results write them.
ChoicePath = tuple[str, ...]

_FIELD = re.compile(r"\$([\w.]+)")


@dataclass(frozen=True)
class Control:
    """A Choices or Taxonomy tag. `fields` are those of a task's data that hold the text it asks about.

    `choices` has the text that an annotator sees for each choice, which results replace with any alias.
    """

    name: str
    to_name: str
    kind: str
    fields: tuple[str, ...]
    takes_several: bool
    is_nested: bool
    choices: Mapping[ChoicePath, str]

    def is_named_for(self, label_set: str) -> bool:
        return self.name in (label_set, queue_column("correct", label_set))

    def label_of(self, path: ChoicePath, label_set: LabelSet) -> str:
        """The label that a choice stands for. A new one is named as in an export."""
        names = (PATH_SEPARATOR.join(path), path[-1], self.choices.get(path, path[-1]))
        return next((str(label_set.resolve(name)) for name in names if name in label_set), names[0])

    def offered(self, label_set: LabelSet) -> dict[str, ChoicePath]:
        """The set's labels that are among the choices."""
        labels = {self.label_of(path, label_set): path for path in self.choices}
        return {label: path for label, path in labels.items() if label in label_set.columns}

    def result(self, paths: list[ChoicePath]) -> dict[str, Any]:
        paths = paths if self.takes_several else paths[:1]
        value = {self.kind: paths if self.is_nested else [path[-1] for path in paths]}
        return {"from_name": self.name, "to_name": self.to_name, "type": self.kind, "value": value}

    def labels_in(self, chosen: list[str | list[str]], label_set: LabelSet) -> list[str]:
        paths = ((choice,) if isinstance(choice, str) else tuple(choice) for choice in chosen if choice)
        return [self.label_of(path, label_set) for path in paths if path != (NO_LABEL,)]


def read_controls(config: str) -> list[Control]:
    """Find the tags that label a whole text. Label Studio takes tags and attributes in any capitals."""
    try:
        tags = list(ElementTree.fromstring(config).iter())
    except ElementTree.ParseError as error:
        raise MhanError(f"the labelling config is not XML ({error})") from None
    for tag in tags:
        tag.tag, tag.attrib = tag.tag.lower(), {key.lower(): value for key, value in tag.attrib.items()}
    texts = {
        tag.get("name"): tuple(_FIELD.findall(tag.get("value", "")))
        for tag in tags
        if tag.tag in ("text", "hypertext") and tag.get("valuetype") != "url"
    }
    return [
        Control(
            name=tag.get("name", ""),
            to_name=tag.attrib["toname"],
            kind=tag.tag,
            fields=fields,
            takes_several=tag.tag == "taxonomy" or tag.get("choice") == "multiple",
            is_nested=tag.tag == "taxonomy" or tag.get("allownested") == "true",
            choices=dict(_choices(tag, ())),
        )
        for tag in tags
        if tag.tag in ("choices", "taxonomy")
        and "true" not in (tag.get("perregion"), tag.get("labeling"))
        and (fields := texts.get(tag.get("toname", "")))
    ]


def _choices(parent: ElementTree.Element, above: ChoicePath) -> Iterator[tuple[ChoicePath, str]]:
    for tag in parent:
        path = above
        if tag.tag == "choice" and (shown := tag.get("value")):
            yield (path := (*above, tag.get("alias") or shown)), shown
        yield from _choices(tag, path)
