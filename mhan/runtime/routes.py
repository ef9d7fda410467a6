"""Decide a document's language and label sets, or why it cannot be classified."""

import logging
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from mhan.data.document import Document
from mhan.errors import MhanError, did_you_mean
from mhan.model import ModelSpec, Route
from mhan.text.detection import detect_language
from mhan.text.languages import UNDETERMINED
from mhan.text.macrolanguages import closest_language
from mhan.text.words import has_content

# A text too short to tell is taken for the language that has this share of the training documents.
_MAIN_SHARE = 0.8

logger = logging.getLogger(__name__)


class Refusal(NamedTuple):
    lang: str | None
    error: str


Routing = tuple[Route, ...] | Refusal


class Router:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._detectable = spec.detectable
        sizes = {lang: language.documents for lang, language in spec.languages.items()}
        main = (lang for lang, size in sizes.items() if size >= _MAIN_SHARE * sum(sizes.values()))
        self._usual = next(main, UNDETERMINED)
        self._warned: set[tuple[int, str]] = set()

    def check_label_set(self, name: str | None) -> None:
        if name is not None and name not in self._spec.label_sets:
            raise MhanError(
                f'the model has no label set "{name}"; {did_you_mean(name, self._spec.label_sets)}'
            )

    def check_labels(self, labels: list[str]) -> None:
        for label in labels:
            if not any(label in label_set for label_set in self._spec.label_sets.values()):
                known = [label for label_set in self._spec.label_sets.values() for label in label_set.columns]
                raise MhanError(f'the model has no label "{label}"; {did_you_mean(label, known)}')

    def routes(self, document: Document, label_set: str | None) -> Routing:
        """Give the document's route for each label set of its language, or only for `label_set`."""
        return self.route_all([document.without_addresses()], label_set)[0]

    def route_all(self, documents: Sequence[Document], label_set: str | None) -> list[Routing]:
        errors = [
            document.error
            or (
                None if has_content(document.text) or has_content(document.title) else "the document is empty"
            )
            for document in documents
        ]
        routing = cache(partial(self._routing, label_set))
        return [
            Refusal(document.lang, error) if error else routing(self.language(document), bool(document.lang))
            for document, error in zip(documents, errors, strict=True)
        ]

    def _routing(self, label_set: str | None, lang: str, is_declared: bool) -> Routing:
        spec = self._spec
        described = f'"{lang}"' if is_declared else f'"{lang}" (detected; --lang declares one)'
        if spec.vectors(lang) is None:
            return Refusal(
                lang,
                f"the model has no embeddings for the language {described}, only for "
                f"{', '.join(spec.languages)}; `mhan extend` adds a language",
            )
        names = [label_set] if label_set else spec.label_sets_of(lang)
        if not names:
            return Refusal(
                lang,
                f"the language {described} has no label set of its own; "
                f"choose one of {', '.join(spec.label_sets)} with --label-set",
            )
        routes = tuple([Route(lang, name) for name in names])
        for route in routes:
            if not spec.seen(route).trained and (refusal := self._check_vectors(route)):
                return refusal
        return routes

    def language(self, document: Document) -> str:
        """Give the document's declared or detected language, under the model's code for it."""
        if document.lang:
            return closest_language(document.lang, self._spec.languages)
        lang = detect_language(document.full_text, self._detectable)
        return self._usual if lang == UNDETERMINED else self._detectable.get(lang, lang)

    def _check_vectors(self, route: Route) -> Refusal | None:
        """Refuse a route whose vectors do not fit the anchor's layers, and warn if they are not aligned."""
        spec = self._spec
        embedding, anchor, _ = spec.reading(route)
        width, expected = (spec.embedding(lang).table.width for lang in (route.lang, anchor))
        fix = f"give it `embeddings` with `align: {{to: {anchor}}}`, or use `multilingual` for both"
        if width != expected:
            needs = f'the label set "{route.label_set}" needs {expected}'
            return Refusal(route.lang, f'the vectors of "{route.lang}" are {width} wide, and {needs}; {fix}')
        if not spec.aligned(route.lang, anchor) and (embedding, anchor) not in self._warned:
            self._warned.add((embedding, anchor))
            problem = f'the embeddings of "{route.lang}" are not aligned with those of "{anchor}"'
            logger.warning("%s, so expect poor zero-shot results; %s", problem, fix)
        return None
