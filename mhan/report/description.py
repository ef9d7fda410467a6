"""What `mhan info` says of a model, and its model card."""

import heapq
import re
from collections.abc import Callable
from typing import Any

from mhan.config.choices import source_of
from mhan.data.label_set import LabelSet
from mhan.model import Route, TrainedModel
from mhan.report.templates import render
from mhan.report.wording import AGREEMENT
from mhan.storage.identity import model_id
from mhan.storage.layout import FORMAT
from mhan.text.printable import printable

_CARD_LABELS = 50
_SCORED = (
    "lang",
    "label_set",
    "setting",
    "split",
    "multi_label",
    "documents",
    "llm_labelled",
    "learnt_afterwards",
)
_METRICS = ("accuracy", "micro_f1", "macro_f1", "ndcg_at_k")


def describe(model: TrainedModel) -> dict[str, Any]:
    spec, parameters = model.spec, model.network.sizes() | {"heads": 0, "lexical": 0}
    for part, size in (item for scorer in model.scorers for item in scorer.parameters().items()):
        parameters[part] = parameters.get(part, 0) + size
    parameters["embeddings"] = sum(sourced.embedding.table.codes.size for sourced in spec.embeddings)
    # Documents that an extension has learnt can only say how good the model was before.
    results = [
        *model.metrics["results"],
        *(result for result in model.metrics.get("before", ()) if result["split"] == "new"),
    ]
    parameters |= {"transformer": spec.transformer.size} if spec.transformer else {}
    generations = _generations(model)
    latest = generations[-1] if generations else {}
    return {
        "id": model_id(model),
        "parent": latest.get("parent"),
        "created": latest.get("created"),
        "generations": generations,
        "preset": spec.config.preset,
        "share": spec.config.model.share,
        "model": spec.config.model.model_dump(mode="json"),
        "languages": {
            lang: {
                "label_set": (first := next(iter(language.label_sets))),
                "label_sets": list(language.label_sets),
                "setting": spec.exposure(Route(lang, first)).value,
                "documents": language.documents,
                "embeddings": spec.embeddings[language.embedding].source,
                "coverage": language.coverage,
            }
            for lang, language in spec.languages.items()
        },
        "label_sets": {
            name: {
                "labels": list(label_set.columns),
                "multi_label": label_set.multi_label,
                "solver": "tree" if model.fallback(name).proposers else "flat",
                "names": label_set.vocabulary is not None,
                "levels": label_set.vocabulary.depth if label_set.vocabulary else 1,
            }
            for name, label_set in spec.label_sets.items()
        },
        "parameters": parameters,
        "scores": [{key: result[key] for key in _SCORED + _METRICS if key in result} for result in results],
        "calibration": model.metrics.get("calibration", []),
        "versions": {"format": model.stored_format or FORMAT, **spec.versions},
    }


def _generations(model: TrainedModel) -> list[dict[str, Any]]:
    ids = [*(generation.parent for generation in model.generations[1:]), model_id(model)]
    return [{"id": name, **each._asdict()} for name, each in zip(ids, model.generations, strict=False)]


def label_examples(label_set: LabelSet, count: int, escape: Callable[[str], str] = printable) -> str:
    """List up to `count` of the commonest labels, by name where they have one."""
    columns, labels = label_set.columns, list(label_set.columns)
    if len(labels) > count:
        labels = heapq.nlargest(count, labels, key=lambda label: label_set.counts[columns[label]])
    names = label_set.names(labels, label_set.anchor)
    return ", ".join(escape(names.get(label, label)) for label in labels) + ", …" * (len(columns) > count)


def model_card(model: TrainedModel) -> str:
    """Write the model card as Markdown, with the front matter that Hugging Face reads."""
    about, spec = describe(model), model.spec
    card = render(
        "model_card.md",
        **about,
        codes=[lang for lang in spec.languages if re.fullmatch("[a-zA-Z]{1,3}", lang)],
        examples={name: label_examples(each, _CARD_LABELS, _plain) for name, each in spec.label_sets.items()},
        is_distilled="distilled" in model.metrics,
        has_pretrained_table=any(source_of(sourced.source).universal for sourced in spec.embeddings),
        agreement=AGREEMENT,
        plain=_plain,
    )
    return "".join(card)


def _plain(text: str) -> str:
    """Escape a user's text for a table. Only a code span stops every flavour of Markdown from linking it."""
    if re.fullmatch(r"[\w ,-]*", text) and not re.search(r"\b_|_\b", text):
        return text
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    # Some parsers would take a backslash before a bar for the bar's escape, and others not.
    inside = printable(text).replace("\\|", "\\x5c|").replace("|", "\\|")
    return f"{fence} {inside} {fence}"
