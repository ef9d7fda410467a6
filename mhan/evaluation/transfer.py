"""Score every label set of a model against every language of some documents."""

import csv
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mhan.config.yaml_text import read_text, read_yaml
from mhan.data.document import Document
from mhan.data.relabelling import canonical
from mhan.errors import MhanError
from mhan.evaluation.metrics import summarise
from mhan.evaluation.outcomes import collect, warn_of_unseen
from mhan.runtime.predictor import Predictor

# Maps a document's label to its names in the label sets. A label with no names is dropped.
LabelMap = Mapping[str, Sequence[str]]

logger = logging.getLogger(__name__)


def transfer(
    predictor: Predictor, name: str, documents: Sequence[Document], label_map: LabelMap, only: str | None
) -> list[dict[str, Any]]:
    """Score the model called `name` under each of its label sets, or under `only` one."""
    results = []
    for label_set, known in predictor.model.spec.label_sets.items():
        if only not in (None, label_set):
            continue
        # A label that the set has already keeps its name, so one map serves every label set.
        rename = {
            label: next((target for target in targets if target in known), label) if targets else None
            for label, targets in label_map.items()
            if label not in known
        }
        try:
            outcomes = collect(predictor, documents, label_set, label_map=rename)
        except MhanError as error:
            logger.warning('%s, label set "%s": %s', name, label_set, error)
            continue
        for outcome in outcomes:
            warn_of_unseen(outcome)
            results.append(summarise(outcome, name))
    return results


def read_label_map(path: Path) -> LabelMap:
    """Read YAML or JSON, as in `Sport: sports`, or a table of two columns."""
    pairs: list[tuple[str, Any]] = []
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        mapping = read_yaml(path).value
        if not isinstance(mapping, dict):
            raise MhanError(f"{path}: expected a line such as `Sport: sports` for each label")
        pairs = [
            (label, target)
            for label, targets in mapping.items()
            for target in (targets if isinstance(targets, list) else [targets])
        ]
    else:
        lines = read_text(path).splitlines()
        delimiter = next((mark for mark in "\t;" if all(mark in line for line in lines if line.strip())), ",")
        for number, cells in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1):
            if any(cells) and (len(cells) < 2 or any(cells[2:])):
                raise MhanError(f"{path}:{number}: expected two columns, a document's label and the model's")
            pairs += [(cells[0], cells[1])] if any(cells) else []
    if not pairs:
        raise MhanError(f"{path}: it maps no label; give a line for each label to translate")
    label_map: dict[str, list[str]] = {}
    for label, target in pairs:
        if not isinstance(target, str | None):
            raise MhanError(f'{path}: "{label}" should map to a label, a list of labels or null')
        label_map.setdefault(canonical(label), []).extend([canonical(target)] if target else [])
    return label_map
