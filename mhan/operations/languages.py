"""Plan a model's languages: their embeddings, their label sets, and what the model will have seen of each."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from importlib.metadata import version
from itertools import islice

from mhan.config.choices import source_of
from mhan.config.schema import Config
from mhan.corpus.gathering import Corpus, LanguageData
from mhan.data.label_set import LabelSet
from mhan.embeddings.embedding import Embedding
from mhan.embeddings.sources import EmbeddingBuilder, coverage
from mhan.errors import MhanError, did_you_mean
from mhan.model import Exposure, Language, ModelSpec, Route, Seen
from mhan.model.spec import common_label_sets
from mhan.network.sharing import ALL_LANGUAGES, Sharing
from mhan.scorers.linear.learning import FULL_STRIDE_FROM
from mhan.scorers.transformer.fetching import fetch
from mhan.text.detection import detected_as
from mhan.version import __version__

_LOW_COVERAGE = 0.7
_SAMPLED_DOCUMENTS = 40

logger = logging.getLogger(__name__)


def planned_spec(
    config: Config, corpus: Corpus, label_sets: dict[str, LabelSet], trained: Collection[Route]
) -> ModelSpec:
    """Describe the model that the run will make. `trained` are the routes that the network will learn."""
    old = corpus.base
    named = [
        name
        for name, label_set in label_sets.items()
        if label_set.is_named_only and name not in old.label_sets
    ]
    default = _default_label_sets(old, trained, named)
    names = _asked_label_sets(corpus, label_sets, default)
    data = {lang: corpus.languages[lang] for lang in names}
    builder = EmbeddingBuilder(
        {lang: part.settings.embeddings for lang, part in data.items() if lang not in old.languages},
        # A language that is only scored still needs a vocabulary; no label is read for it.
        {lang: [part.any_documents] for lang, part in data.items()},
        config.training.seed,
        list(old.embeddings),
        {lang: language.embedding for lang, language in old.languages.items()},
    )
    languages = dict(old.languages)
    for lang, part in data.items():
        before = languages.get(lang) or Language([], builder.number(lang))
        language = _with_documents(before, part, trained, builder.built[before.embedding].embedding)
        languages[lang] = replace(language, label_sets=_label_sets(old, part, names[lang], trained))
    # A set that is made from names serves every language, after the sets that the language had.
    for lang, language in languages.items() if old.label_sets else ():
        languages[lang] = replace(language, label_sets=list(dict.fromkeys([*language.label_sets, *named])))
    columns = dict.fromkeys(
        [*(layout.columns for layout in corpus.layouts), *old.columns, *corpus.taught_columns]
    )
    versions = {"mhan": __version__, **{name: version(name) for name in ("torch", "lightning", "numpy")}}
    spec = ModelSpec(
        config,
        builder.built,
        languages,
        label_sets,
        default,
        tuple(read for read in columns if read.text),
        versions,
    )
    _check_shared_layers(spec)
    transformer = config.model.transformer
    return replace(spec, transformer=old.transformer or (fetch(transformer) if transformer else None))


def _default_label_sets(old: ModelSpec, trained: Collection[Route], named: list[str]) -> list[str]:
    """List the label sets for unknown languages: the old ones, and any that every trained language has."""
    of_languages = {lang: list(old.label_sets_of(lang)) for lang in old.trained_languages}
    for lang, name in trained:
        of_languages.setdefault(lang, []).append(name)
    return list(
        dict.fromkeys([*old.default_label_sets, *common_label_sets([*of_languages.values()]), *named])
    )


def _asked_label_sets(
    corpus: Corpus, known: Mapping[str, LabelSet], default: list[str]
) -> dict[str, list[str]]:
    """Give each language the config's label sets, or else `default`. One that gets none is left out."""
    names = {}
    for lang, data in corpus.languages.items():
        settings, unknown = data.settings, [name for name in data.label_sets if name not in known]
        advice = f"give it `train` files, or one of {', '.join(sorted(known))} as its `label_set`"
        if not unknown:
            names[lang] = data.label_sets
        elif settings.label_set:
            fix = did_you_mean(unknown[0], known)
            raise MhanError(f'languages.{lang}.label_set: no language trains "{unknown[0]}"; {fix}')
        elif data.train or settings.label_sets:
            raise MhanError(
                f'no training document has a label in the set "{unknown[0]}"; fill its column, or drop it'
            )
        elif default:
            names[lang] = default
        elif settings.test or settings.dev or settings.unlabelled:
            raise MhanError(f"languages.{lang}: it has no training documents; {advice}")
        else:
            logger.warning('"%s" has no training documents and is left out; %s', lang, advice)
    return names


def _label_sets(
    old: ModelSpec, data: LanguageData, asked: list[str], trained: Collection[Route]
) -> list[str]:
    """List a language's label sets after the run, with the main one first."""
    lang = data.train.lang
    served = old.label_sets_of(lang)
    if lang in old.languages and old.languages[lang].documents:
        # A language with documents keeps its label sets, and gains one only by learning it.
        return list(dict.fromkeys([*served, *(asked if data.train.fresh else ())]))
    if data.train and not any(route.lang == lang for route in trained):
        return list(dict.fromkeys([*served, *asked]))
    if set(asked).isdisjoint(served):
        named = [name for name in served if old.label_sets[name].is_named_only]
        is_named = all(name not in old.label_sets for name in asked) and not data.train
        return [*(served if is_named else named), *asked]
    return list(dict.fromkeys([*asked, *served] if data.settings.label_set else [*served, *asked]))


def _with_documents(
    before: Language, data: LanguageData, trained: Collection[Route], embedding: Embedding
) -> Language:
    lang, documents, seen = data.train.lang, data.any_documents, dict(before.seen)
    sample = list(islice(documents, 0, None, max(1, len(documents) // _SAMPLED_DOCUMENTS)))
    covered = coverage(embedding, sample)
    if covered is not None and covered < _LOW_COVERAGE:
        message = 'the embeddings of "%s" know only %.0f%% of its words; are they for this language?'
        logger.warning(message, lang, 100 * covered)
    for name in filter(data.train.having, data.label_sets):
        old = seen.get(name, Seen())
        count, is_trained = (
            old.documents + len(data.train.fresh.having(name)),
            old.trained or (lang, name) in trained,
        )
        # The first few corrections change little, so they do not make a language supervised.
        seen[name] = Seen(
            count, is_trained, Exposure.SUPERVISED if is_trained or count >= FULL_STRIDE_FROM else old.setting
        )
    return replace(
        before,
        seen=seen,
        documents=before.documents + len(data.train.fresh),
        coverage=before.coverage if covered is None else covered,
        detected_as=before.detected_as or detected_as(lang, [document.full_text for document in sample]),
        rules=data.rules,
    )


def _check_shared_layers(spec: ModelSpec) -> None:
    (first, *others), settings = spec.layer_owners, spec.config.model
    sharing = Sharing(settings.share)
    one_width = (
        sharing.encoder_owner(first) == ALL_LANGUAGES or settings.encoder_over_words.name == "identity"
    )
    for lang in others:
        source = spec.embeddings[spec.languages[lang].embedding].source
        width, expected = (spec.embedding(code).table.width for code in (lang, first))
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
