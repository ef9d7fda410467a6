"""Check a corpus whose labels come from vocabularies."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from mhan.data.checks import Checker
from mhan.data.document import Document
from mhan.data.findings import Finding, some
from mhan.data.vocabulary import Vocabulary

_SERIOUS_SHARE = 0.02  # of the labels that the documents have


class VocabularyChecker(Checker):
    """Judges labels by the concepts that they stand for, and finds those that stand for none, or several.

    `vocabularies` are by path, and `path_of` gives that of a language's label set; an only set is called "".
    """

    def __init__(
        self,
        vocabularies: Mapping[str, Vocabulary],
        path_of: Callable[[str, str], str | None],
        **options: bool,
    ) -> None:
        super().__init__(**options)
        self._vocabularies, self._path_of = vocabularies, path_of
        self._written: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, document: Document, split: str, lang: str) -> None:
        sets = dict(document.label_sets or {"": document.labels})
        for name, labels in sets.items():
            if path := self._path_of(lang, name):
                self._written[path].update(labels)
                sets[name] = tuple(dict.fromkeys(map(self._vocabularies[path].resolve, labels)))
        first = next(iter(sets.values()))
        super().add(replace(document, labels=first, label_sets=document.label_sets and sets), split, lang)

    def findings(self) -> list[Finding]:
        return sorted([*self._unresolved(), *super().findings()], key=lambda finding: not finding.serious)

    def _unresolved(self) -> Iterator[Finding]:
        for path, counts in self._written.items():
            meanings = self._vocabularies[path].meanings
            unknown = Counter({label: count for label, count in counts.items() if not meanings(label)})
            ambiguous = Counter({label: count for label, count in counts.items() if len(meanings(label)) > 1})
            for kind, problem, labels in (
                ("unknown_labels", "no current concept", unknown),
                ("ambiguous_labels", "several concepts", ambiguous),
            ):
                if labels:
                    listed = some([f'"{label}" ({count:,})' for label, count in labels.most_common()])
                    yield Finding(
                        kind,
                        labels.total() > _SERIOUS_SHARE * counts.total(),
                        f"{path} has {problem} for {listed}. They would be learnt as they are written; give "
                        "their ids with `labels: {rename: …}`, or exclude them.",
                    )
