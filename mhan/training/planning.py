"""Work out the ModelSpec that a corpus calls for, alone or added to a trained model's."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from itertools import islice

from mhan.config.choices import source_of
from mhan.config.schema import Config
from mhan.data.label_set import LabelSet
from mhan.embeddings.embedding import Embedding
from mhan.embeddings.sources import EmbeddingBuilder, coverage
from mhan.errors import MhanError
from mhan.model import Language, ModelSpec
from mhan.network.sharing import ALL_LANGUAGES, Sharing
from mhan.scorers.transformer.fetching import fetch
from mhan.scorers.transformer.pretrained import Transformer
from mhan.text.detection import detected_as
from mhan.training.gathering import Corpus, LanguageData
from mhan.training.label_sets import label_set_names, planned_label_sets
from mhan.training.sizing import sized
from mhan.training.updates import Update
from mhan.version import __version__

_LOW_COVERAGE = 0.7
_SAMPLED_DOCUMENTS = 40

logger = logging.getLogger(__name__)


def plan(config: Config, corpus: Corpus, old: ModelSpec, update: Update) -> ModelSpec:
    names = label_set_names(corpus, old)
    label_sets = planned_label_sets(config, corpus, old, update)
    config = sized(config, corpus)
    data = {lang: corpus.languages[lang] for lang in names}
    builder = EmbeddingBuilder(
        {lang: own.settings.embeddings for lang, own in data.items() if lang not in old.languages},
        # A language that is only scored still needs a vocabulary; no label is read for it.
        {lang: [own.any_documents] for lang, own in data.items()},
        config.training.seed,
        list(old.embeddings),
        {lang: language.embedding for lang, language in old.languages.items()},
    )
    languages = dict(old.languages)
    for lang, own in data.items():
        before = languages.get(lang) or Language({}, builder.number(lang))
        languages[lang] = _language(before, own, names[lang], builder.built[before.embedding].embedding)
    if old.label_sets:
        languages = {lang: _with_named_sets(lang, own, label_sets, old) for lang, own in languages.items()}
    columns = dict.fromkeys(
        [*(layout.columns for layout in corpus.layouts), *old.columns, *corpus.taught_columns]
    )
    versions = {"mhan": __version__, **{name: version(name) for name in ("torch", "lightning", "numpy")}}
    spec = ModelSpec(
        config, builder.built, languages, label_sets, tuple(own for own in columns if own.text), versions
    )
    _check_shared_layers(spec)
    return replace(spec, transformer=old.transformer or _transformer(config))


def _transformer(config: Config) -> Transformer | None:
    return fetch(config.model.transformer) if config.model.transformer else None


def _language(before: Language, data: LanguageData, names: list[str], embedding: Embedding) -> Language:
    lang, documents = data.train.lang, data.any_documents
    sample = list(islice(documents, 0, None, max(1, len(documents) // _SAMPLED_DOCUMENTS)))
    covered = coverage(embedding, sample)
    if covered is not None and covered < _LOW_COVERAGE:
        message = 'the embeddings of "%s" know only %.0f%% of its words; are they for this language?'
        logger.warning(message, lang, 100 * covered)
    # A trained language keeps its label sets, and gains one only by training on it.
    label_sets = dict(before.label_sets) if before.documents else {}
    for name in names if data.train or not before.documents else ():
        label_sets[name] = label_sets.get(name, 0) + len(data.train.fresh.having(name))
    return replace(
        before,
        label_sets=label_sets,
        documents=before.documents + len(data.train.fresh),
        adapted=before.adapted and label_sets == before.label_sets and not data.train,
        coverage=before.coverage if covered is None else covered,
        detected_as=before.detected_as or detected_as(lang, [document.full_text for document in sample]),
        rules=data.rules,
    )


def _with_named_sets(
    lang: str, language: Language, label_sets: Mapping[str, LabelSet], old: ModelSpec
) -> Language:
    """A set that is made from names serves every language, after the sets that the language had."""
    new = [name for name, own in label_sets.items() if own.is_named_only and name not in old.label_sets]
    kept = [name for name in old.label_sets_of(lang) if new or old.label_sets[name].is_named_only]
    # A trained language's own sets keep their order.
    first = language.label_sets if lang in old.trained_languages else kept
    names = dict.fromkeys([*first, *language.label_sets, *new], 0)
    return replace(language, label_sets=names | language.label_sets)


def _check_shared_layers(spec: ModelSpec) -> None:
    (first, *others), settings = spec.layer_owners, spec.config.model
    sharing = Sharing(settings.share)
    one_width = (
        sharing.encoder_owner(first) == ALL_LANGUAGES or settings.encoder_over_words.name == "identity"
    )
    for lang in others:
        source = spec.embeddings[spec.languages[lang].embedding].source
        width, expected = (spec.embedding(own).table.width for own in (lang, first))
        if one_width and width != expected:
            raise MhanError(
                f'the vectors of "{lang}" ({source}) are {width} wide and those of "{first}" {expected}, '
                "but they feed the same layers; align them, or set `model.share` to attention or none"
            )
        # Learned vectors move, and find their own way to the shared layers.
        if sharing is not Sharing.NONE and not source_of(source).trainable and not spec.aligned(lang, first):
            logger.warning(
                'the embeddings of "%s" and "%s" are not aligned but feed shared layers; '
                "add `align: {to: %s}` to those of %s, or set `model.share: none`",
                lang, first, first, lang,
            )  # fmt: skip
