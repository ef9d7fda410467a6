"""A corpus: each language's documents, with their labels under their label sets."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mhan.config.schema import FILE_KEYS, Config, LanguageSettings
from mhan.corpus.labelling import label
from mhan.corpus.reading import RawCorpus
from mhan.corpus.replay import mark_replayed, with_known_labels
from mhan.data.document import Columns, Layout
from mhan.data.label_set import LabelSet
from mhan.data.relabelling import LabelRules
from mhan.data.spool import Documents, Spool
from mhan.data.vocabulary import Vocabulary
from mhan.io.answer_columns import is_answer
from mhan.model import ModelSpec, Route


@dataclass(frozen=True)
class LanguageData:
    """`dev_is_newest` says that a split by date took dev out of the training documents."""

    settings: LanguageSettings
    train: Documents
    dev: Documents
    test: Documents
    unlabelled: Documents
    rules: LabelRules
    label_sets: list[str]
    dev_is_newest: bool

    @property
    def any_documents(self) -> Documents:
        return self.train or self.unlabelled or self.test or self.dev


@dataclass(frozen=True)
class Corpus:
    """All documents of a run. `base` describes the model that they add to, with the run's edits of its
    labels, and is empty for a first training.

    A corpus `expects_answers` if it is a review queue or comes with old documents to replay. In distillation,
    `taught_sets` and `taught_columns` are the teacher's label sets and the columns that it was read from.
    """

    config: Config
    base: ModelSpec
    spool: Spool
    languages: dict[str, LanguageData]
    layouts: list[Layout]
    vocabularies: dict[str, Vocabulary]
    was_given_documents: bool
    expects_answers: bool
    taught_sets: Mapping[str, LabelSet] = field(default_factory=dict)
    taught_columns: tuple[Columns, ...] = ()

    def routes(self, *, fresh: bool = False) -> list[Route]:
        """List the routes that have training documents. With `fresh`, replayed documents do not count."""
        return [
            Route(lang, name)
            for lang, data in self.languages.items()
            for name in filter((data.train.fresh if fresh else data.train).having, data.label_sets)
        ]


def gather(raw: RawCorpus) -> Corpus:
    config, base, spool, records, layouts, has_objects, has_replay = raw
    mark_replayed(records, base)
    settings = {lang: config.language(lang) for lang in records}
    labelling, languages = label(records, settings, base), {}
    base = labelling.base
    for lang, splits in records.items():
        splits["train"] = with_known_labels(lang, splits["train"], base)
        parts = {key: Documents(spool, lang, splits[key]) for key in FILE_KEYS}
        languages[lang] = LanguageData(
            settings[lang],
            **parts,
            rules=labelling.rules[lang],
            label_sets=labelling.names[lang],
            dev_is_newest=False,
        )
    is_queue = any(is_answer(name) for layout in layouts for name in layout.columns.label_columns)
    has_documents = has_objects or bool(config.train)
    return Corpus(
        config, base, spool, languages, layouts, labelling.vocabularies, has_documents, is_queue or has_replay
    )
