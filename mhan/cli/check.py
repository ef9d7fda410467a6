"""Show how files are read, and what is wrong with the data, before any training.

Give it a config, or files. A file is taken for the dev or the test split if its name, or its folder's,
says so.
"""

import argparse
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mhan.cli.options import add_files, add_json, open_predictor, print_json, read_options
from mhan.data.document import Document, Layout
from mhan.data.split_names import split_of_file
from mhan.errors import MhanError

if TYPE_CHECKING:
    from mhan.data.checks import Checker, Group
    from mhan.embeddings.embedding import Embedding
    from mhan.runtime.predictor import Predictor

EXAMPLE = """mhan check train.csv test.csv
mhan check config.yaml"""

_LOW_COVERAGE = 0.8
_LISTED_LABELS = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument("--model", help="also say whether the documents have drifted from what it learnt")
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    from mhan.config.loading import is_config_file

    if args.model and any(name == "-" or is_config_file(name) or Path(name).is_fifo() for name in args.files):
        raise MhanError("--model reads the documents twice, so give it their files, and no config or pipe")
    predictor = open_predictor(args.model) if args.model else None
    layouts: list[Layout] = []
    check: Callable[..., tuple[Checker, bool]] = partial(_check_files, predictor=predictor)
    check = _check_config if any(map(is_config_file, args.files)) else check
    checker, shared_labels = check(args, layouts)
    report = build_report(checker, layouts, shared_labels=shared_labels)
    if predictor:
        from mhan.io.reader import read_files
        from mhan.operations.drift import drift_findings, measure_drift

        documents = read_files(args.files, read_options(args, predictor), quiet=True)
        report["drift"] = measure_drift(predictor.model, documents)
        report["findings"] = [finding for finding in report["findings"] if finding["kind"] != "unlabelled"]
        report["findings"] += map(asdict, drift_findings(report["drift"]))
    (print_json if args.json else print_report)(report)


def _check_files(
    args: argparse.Namespace, layouts: list[Layout], predictor: "Predictor | None"
) -> tuple["Checker", bool]:
    """Check the files. Also say whether the languages have one label set already."""
    from mhan.data.checks import Checker
    from mhan.data.stray_languages import with_languages
    from mhan.io.reader import read_files

    options = read_options(args, *filter(None, [predictor]), need_labels=True)
    options = replace(options, labels_optional=True, for_new_model=True)
    split_of = lru_cache(1)(split_of_file)

    def with_split(document: Document) -> tuple[str, Document]:
        layout = next(
            (file for file in reversed(layouts) if document.place.startswith(file.path)), layouts[-1]
        )
        return split_of(layout.path, one_document=layout.is_one_document), document

    documents = map(with_split, read_files(args.files, options, layouts, quiet=True))
    checker = Checker()
    for document, split, lang in with_languages(documents, ()):
        checker.add(document, split, lang)
    return checker, args.label_set is not None


def _check_config(args: argparse.Namespace, layouts: list[Layout]) -> tuple["Checker", bool]:
    """Labels are judged after the config has renamed and excluded them."""
    from mhan.cli.training import config_from
    from mhan.corpus.labelling import label_rules
    from mhan.corpus.reading import config_documents, refuse_unused_queries
    from mhan.data.stray_languages import with_languages
    from mhan.data.vocabulary import Vocabulary
    from mhan.data.vocabulary_checks import VocabularyChecker
    from mhan.io.vocabularies import read_vocabulary
    from mhan.model import ModelSpec

    config = config_from(argparse.Namespace(**vars(args), set=[]))
    refuse_unused_queries(config)
    settings = cache(config.language)
    everywhere = [settings(lang) for lang in (*config.languages, None)]
    paths = {each.vocabulary for language in everywhere for each in language.label_sets.values()}
    paths |= {language.vocabulary for language in everywhere}
    vocabularies = {path: Vocabulary.of(read_vocabulary(path)) for path in paths if path}

    def path_of(lang: str, label_set: str) -> str | None:
        sets = settings(lang).label_sets
        named = sets.get(label_set or next(iter(sets), ""))
        return (named.vocabulary if named else None) or settings(lang).vocabulary

    rules = cache(lambda lang: label_rules(lang, settings(lang), ModelSpec(config)))
    empty_is_negative = any(language.labels.empty == "negative" for language in everywhere)
    checker = VocabularyChecker(vocabularies, path_of, empty_is_negative=empty_is_negative)
    documents = config_documents(config, None, ModelSpec(config), layouts, quiet=True)
    for document, split, lang in with_languages(documents, config.languages):
        checker.add(rules(lang).applied_to(document), split, lang)
    return checker, any(language.label_set for language in everywhere)


def build_report(checker: "Checker", layouts: list[Layout], *, shared_labels: bool = False) -> dict[str, Any]:
    """Build the object that --json prints. With `shared_labels`, the languages have one label set already."""
    from mhan.data.findings import Finding
    from mhan.embeddings.multilingual import cached_multilingual
    from mhan.io.description import describe
    from mhan.io.unread import unread_message

    embedding = cached_multilingual()
    groups = [
        _describe(lang, split, group, embedding) for (lang, split), group in sorted(checker.groups.items())
    ]
    findings = [Finding("unread_text", True, unread_message(layout)) for layout in layouts if layout.unread]
    findings += [each for each in checker.findings() if not (shared_labels and each.kind == "shared_labels")]
    coverages = {group["lang"]: group["coverage"] for group in groups if group["coverage"] is not None}
    for lang, coverage in coverages.items():
        if coverage < _LOW_COVERAGE:
            message = (
                f"{lang}: the multilingual embeddings cover {coverage:.0%} of the words; "
                "`embeddings: learned` or `fasttext` may do better."
            )
            findings.append(Finding("low_coverage", False, message))
    return {
        "files": [{**asdict(layout), "read_as": describe(layout)} for layout in layouts],
        "languages": groups,
        "findings": [asdict(finding) for finding in findings],
    }


def _describe(lang: str, split: str, group: "Group", embedding: "Embedding | None") -> dict[str, Any]:
    from mhan.text.words import split_words

    lengths = sorted(group.lengths) or [0]
    words = [word for text, _, _ in group.sample for word in split_words(text)]
    return {
        "lang": lang,
        "split": split,
        "documents": group.documents,
        "empty": group.empty,
        "unlabelled": group.unlabelled,
        "characters": {"shortest": lengths[0], "median": lengths[len(lengths) // 2], "longest": lengths[-1]},
        "coverage": round(embedding.known(embedding.encode(words)), 4) if embedding and words else None,
        "labels": dict(group.labels.most_common()),
        "label_sets": {name: dict(counts.most_common()) for name, counts in group.label_sets.items() if name},
    }


def print_report(report: dict[str, Any]) -> None:
    from mhan.data.findings import some
    from mhan.report.tables import print_table
    from mhan.text.printable import printable

    alike: dict[str, list[str]] = {}
    for file in report["files"]:
        alike.setdefault(file["read_as"], []).append(file["path"])
    for how, paths in alike.items():
        print(printable(some(paths)), printable(how), sep="\n  ")
    print()
    header = ["lang", "split", "documents", "empty", "unlabelled", "labels"]
    print_table(
        [*header, "characters (min / median / max)", "coverage"], map(_row, report["languages"]), names=2
    )
    lines = [""]
    if all(group["coverage"] is None for group in report["languages"]):
        lines += ["Coverage is shown once the multilingual embeddings are downloaded, as by `mhan demo`.", ""]
    for group in report["languages"]:
        for label_set, labels in (group["label_sets"] or {"": group["labels"]}).items():
            if counts := [f"{name} ({count:,})" for name, count in labels.items()]:
                where = f"{group['lang']} {group['split']}" + f", {label_set}" * bool(label_set)
                lines.append(f"Labels of {where}: {some(counts, _LISTED_LABELS)}")
    lines += [""] if lines[-1] else []
    lines += [f"{'Serious' if each['serious'] else 'Note'}: {each['message']}" for each in report["findings"]]
    lines += [] if report["findings"] else ["No problems found."]
    print("\n".join(map(printable, lines)))


def _row(group: dict[str, Any]) -> list[str]:
    labels = sum(map(len, group["label_sets"].values())) or len(group["labels"])
    counts = (group["documents"], group["empty"], group["unlabelled"], labels)
    lengths = " / ".join(f"{length:,}" for length in group["characters"].values())
    coverage = "–" if group["coverage"] is None else f"{group['coverage']:.0%}"
    return [group["lang"], group["split"], *(f"{count:,}" for count in counts), lengths, coverage]
