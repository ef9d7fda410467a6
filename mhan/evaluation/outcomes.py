"""Run a model over labelled documents, and keep what it said beside the truth."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mhan.data.answers import as_truth
from mhan.data.batching import batches
from mhan.data.copies import fingerprint
from mhan.data.document import Document
from mhan.data.findings import some
from mhan.data.relabelling import relabel, renames_of_answers
from mhan.data.targets import Targets, values_at
from mhan.data.vocabulary import Vocabulary
from mhan.decision.scores import PADDING
from mhan.errors import MhanError
from mhan.kernels.ragged import Flags, Floats, Ints
from mhan.model import ModelSpec, Route
from mhan.runtime.predictor import Group, Predictor

# A document's best labels are kept with their probabilities, up to this many.
_RANKED = 100

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """The documents of one route. `numbers` (documents,) are their places in the input.

    `labels` are the model's `known` ones, then any that only the documents have. truth and decided are
    (documents, labels). `ranked` (documents, ranks) are the best labels in order, with their `probabilities`.
    `llm_labelled` counts the documents whose truth is only a language model's answer.
    """

    route: Route
    exposure: str
    multi_label: bool
    labels: list[str]
    known: int
    numbers: Ints
    truth: csr_array
    decided: csr_array
    ranked: Ints
    probabilities: Floats
    vocabulary: Vocabulary | None = None
    llm_labelled: int = 0

    @property
    def names(self) -> dict[str, str]:
        """The vocabulary's names of the labels that are true or decided at least once."""
        used = (self.labels[column] for column in np.union1d(self.truth.indices, self.decided.indices))
        vocabulary, lang = self.vocabulary, self.route.lang
        return {label: name for label in used if (name := vocabulary.name(label, lang))} if vocabulary else {}

    @property
    def unseen_labels(self) -> list[str]:
        return self.labels[self.known :]

    @cached_property
    def right(self) -> Flags:
        """Whether each label in `ranked` is a true one."""
        return values_at(self.truth, self.ranked) > 0


class _Row(NamedTuple):
    number: int
    truth: tuple[str, ...]
    decided: list[str]
    ranked: Ints
    probabilities: Floats
    fingerprint: int
    source: str | None


def collect(
    predictor: Predictor,
    documents: Iterable[Document],
    label_set: str | None = None,
    threshold: float | None = None,
    label_map: Mapping[str, str | None] | None = None,
    *,
    relabelled: bool = False,
) -> list[Outcome]:
    """Predict labelled documents, and give an outcome for each language and label set.

    Unless they are `relabelled` already, labels are renamed and dropped as they were in training, or as
    `label_map` says. A label that it maps to None is dropped.
    """
    spec = predictor.model.spec
    rows: defaultdict[Route, list[_Row]] = defaultdict(list)
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    start = 0
    for batch in batches(documents):
        groups, refusals = predictor.score(batch, label_set, threshold)
        for position, refusal in refusals.items():
            left_out[refusal.error].append(batch[position].place)
        scored = set()
        for group in groups:
            members = [batch[position] for position in group.positions]
            given = known_labels(spec, members, group.route, label_set, label_map, relabelled=relabelled)
            for position, truth, decided, ranked, probabilities in zip(
                group.positions, given, *_decided_and_ranked(spec, group), strict=True
            ):
                if truth is not None:
                    origin = fingerprint(batch[position]), batch[position].source
                    rows[group.route].append(
                        _Row(start + position, truth, decided, ranked, probabilities, *origin)
                    )
                    scored.add(position)
        if unscored := sorted(set(range(len(batch))) - scored - set(refusals)):
            for document in (batch[position] for position in unscored):
                why = "it names a subject, and may lack other tags" if document.partial else "it has no label"
                left_out[why].append(document.place)
        start += len(batch)

    notes = [
        f"{len(places):,} not scored, the first at {places[0]}: {why}" for why, places in left_out.items()
    ]
    if not rows:
        raise MhanError("no document could be scored" + "".join(f"; {note}" for note in notes))
    for note in notes:
        logger.warning("%s", note)
    return [_outcome(spec, route, of_route) for route, of_route in rows.items()]


def true_labels(spec: ModelSpec, document: Document, route: Route, asked: str | None) -> tuple[str, ...]:
    """Get one document's labels in the route's set, as `collect` would score them."""
    return known_labels(spec, [document], route, asked)[0] or ()


def known_labels(
    spec: ModelSpec,
    documents: list[Document],
    route: Route,
    asked: str | None,
    label_map: Mapping[str, str | None] | None = None,
    *,
    relabelled: bool = False,
) -> list[tuple[str, ...] | None]:
    """Get each document's labels as the route's label set spells them, or None where they are not known."""
    label_set = spec.label_sets[route.label_set]
    rename, exclude = ({}, set()) if relabelled else _relabelling_rules(spec, route, label_map or {})
    of_answers = renames_of_answers(rename, [label_set], asked=label_map or ())
    truths: list[tuple[str, ...] | None] = []
    for document, labels in zip(documents, _written_labels(spec, documents, route, asked), strict=True):
        renamed = of_answers if document.reviewed or document.from_store else rename
        labels = labels and relabel(labels, renamed, exclude, label_set.vocabulary, label_set.former)
        truths.append(labels if labels or label_set.may_be_empty else None)
    return truths


def _written_labels(
    spec: ModelSpec, documents: list[Document], route: Route, asked: str | None
) -> list[tuple[str, ...] | None]:
    """Get each document's labels in the route's set before any renaming, or None where they are not known.

    A document's sets are matched by name or by their column in training, and else by the labels in them.
    """
    names = [asked] if asked else spec.label_sets_of(route.lang)
    by_column = {column: name for columns in spec.columns for name, column in columns.label_sets}
    given = [
        document.label_sets or ({} if document.labels_missing else {"": document.labels})
        for document in documents
    ]
    keys = {key: key and spec.label_set_named(by_column.get(key, key)) for by_set in given for key in by_set}
    are_named = any(name in spec.label_sets for name in keys.values())
    # Documents with one unnamed set may come beside others whose sets are named.
    for key in keys.keys() & {""} if are_named else keys:
        keys[key] = spec.label_set_of((by_set.get(key, ()) for by_set in given), names)
    matching = [key for key, name in keys.items() if name == route.label_set]
    if len(keys) == len(names) == 1:
        matching = list(keys)
    chosen = [key for key in matching if key][:1] + [key for key in matching if not key]
    label_set = spec.label_sets[route.label_set]
    written = (next((by_set[key] for key in chosen if key in by_set), None) for by_set in given)
    return [
        None
        if labels is None or (document.partial and label_set.multi_label)
        else as_truth(labels, label_set, reviewed=document.reviewed)
        for labels, document in zip(written, documents, strict=True)
    ]


def _relabelling_rules(
    spec: ModelSpec, route: Route, label_map: Mapping[str, str | None]
) -> tuple[dict[str, str | None], set[str]]:
    """Get the labels that training renamed, and those that it dropped."""
    label_set, language = spec.label_sets[route.label_set], spec.languages.get(route.lang)
    rules = (
        language if language and route.label_set in language.label_sets else spec.languages[label_set.anchor]
    ).rules
    rare = (label for label in rules.rare if label not in label_set.columns)
    return {**rules.rename, **label_map}, {*rules.exclude, *rare}


def _decided_and_ranked(spec: ModelSpec, group: Group) -> tuple[list[list[str]], Ints, Floats]:
    names = spec.label_sets[group.route.label_set].labels
    decided = [
        [names[label] for label in candidates[chosen]]
        for candidates, chosen in zip(group.decision.candidates, group.decision.decided, strict=True)
    ]
    best = np.argsort(-group.decision.probabilities, axis=1, kind="stable")[:, :_RANKED]
    short = (0, 0), (0, min(_RANKED, len(names)) - best.shape[1])
    ranked = np.pad(np.take_along_axis(group.decision.candidates, best, 1), short, constant_values=PADDING)
    return (
        decided,
        ranked.astype(np.int32),
        np.pad(np.take_along_axis(group.decision.probabilities, best, 1), short),
    )


def _outcome(spec: ModelSpec, route: Route, rows: list[_Row]) -> Outcome:
    # People's labels outrank a language model's for the same text.
    from_people = {row.fingerprint for row in rows if not row.source}
    rows = [row for row in rows if not (row.source and row.fingerprint in from_people)]
    numbers, truth, decided, ranked, probabilities, _, sources = zip(*rows, strict=True)
    known = spec.label_sets[route.label_set]
    labels = [*known.columns, *sorted({label for true in truth for label in true} - known.columns.keys())]
    columns = {label: column for column, label in enumerate(labels)}
    # Merged and retired labels keep their columns in a model, but have none here.
    places = np.full(len(known) + 1, PADDING, np.int32)
    places[list(known.columns.values())] = np.arange(len(known.columns))
    return Outcome(
        route, spec.exposure(route).value, known.multi_label, labels, len(known.columns), np.array(numbers),
        Targets.of(truth, columns).values, Targets.of(decided, columns).values,
        places[np.array(ranked)], np.array(probabilities), known.vocabulary, sum(map(bool, sources)),
    )  # fmt: skip


def warn_of_unseen(outcome: Outcome) -> None:
    unseen, (lang, label_set) = outcome.unseen_labels, outcome.route
    if unseen and not (outcome.truth.indices < outcome.known).any():
        logger.warning(
            'the "%s" documents share no label with the label set "%s" (they have %s); '
            "`mhan transfer --label-map` translates label names",
            lang, label_set, some(unseen),
        )  # fmt: skip
    elif unseen:
        logger.warning(
            '"%s": labels that the label set "%s" lacks count as missed: %s', lang, label_set, some(unseen)
        )
