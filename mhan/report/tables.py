"""Scores and descriptions as tables on standard output."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len

from mhan.data.findings import counted
from mhan.evaluation.metrics import headline
from mhan.report.matrix import transfer_matrix
from mhan.report.wording import AGREEMENT, percent, score_name
from mhan.text.printable import printable

Result = dict[str, Any]
_SHOWN_LABELS = 20
_OTHER_SCORES = {"micro_f1": "micro-F1", "macro_f1": "macro-F1", "weighted_f1": "weighted F1"}


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], names: int) -> None:
    """Align the first `names` columns left, and the others right. No cell is ever cut or wrapped."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["─" * width for width in widths])
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        # The mark keeps a right-to-left label from pulling the numbers after it into its own direction.
        cells = [cell + "\u200e" * bool(re.search("[\u0590-\u08ff]", cell)) for cell in line]
        aligned = (cells[at] + gap if at < names else gap + cells[at] for at, gap in enumerate(gaps))
        print("  ".join(aligned).rstrip())


def commonest_labels(result: Result, count: int) -> dict[str, Result]:
    return dict(sorted(result["per_label"].items(), key=lambda pair: -pair[1]["support"])[:count])


def weakest_label(per_label: dict[str, Result]) -> str | None:
    """Find the label with the lowest F1 among those that a document has, or None if all score alike."""
    scores = {label: figures["f1"] for label, figures in per_label.items() if figures["support"]}
    return min(scores, key=scores.__getitem__) if len(set(scores.values())) > 1 else None


def print_training(metrics: dict[str, Any]) -> None:
    """Print each language's dev and test scores. After an extension, the old model's stand beside them."""
    for new in (scored for scored in metrics.get("before", ()) if scored["split"] == "new"):
        where = printable(f"{new['lang']} ({new['label_set']})")
        verb = "has an agreement of" if "llm_labelled" in new else "scores"
        score, documents = percent(headline(new)), counted(new["documents"], "new document")
        print(f"{where}: the old model {verb} {score} on {documents}, before they are learnt.")
    if not metrics["results"]:
        print("There are no dev or test documents, so the new model has no scores.")
        return
    by_route: dict[tuple[str, str], dict[str, Result]] = {}
    for result in metrics["results"]:
        by_route.setdefault((result["lang"], result["label_set"]), {})[result["split"]] = result
    before = {
        (scored["lang"], scored["label_set"], scored["split"]): headline(scored)
        for scored in metrics.get("before", ())
        if scored["split"] != "new"
    }
    header = ["language", "label set", "setting", "score"]
    for split in ("dev", "test"):
        header += [f"{split} documents", *[f"{split} before"] * bool(before), split + " after" * bool(before)]
    rows = []
    for route, splits in by_route.items():
        some = next(iter(splits.values()))
        row = [*route, some["setting"], score_name(*splits.values())]
        for split in ("dev", "test"):
            scored = splits.get(split)
            row.append(f"{scored['documents']:,}" if scored else "–")
            if before:
                row.append(percent(before.get((*route, split))))
            row.append(percent(headline(scored) if scored else None))
        rows.append(row)
    print_table(header, rows, names=4)
    if any("learnt_afterwards" in result for result in metrics["results"]):
        print("The model has also learnt the dev documents, which are the newest. They were scored before.")
    _print_agreement(metrics["results"])


def _print_agreement(results: list[Result]) -> None:
    if any("llm_labelled" in result for result in results):
        print(AGREEMENT)


def print_calibration(entries: list[Result]) -> None:
    """Print the thresholds. `labelled` is the share of the sample that `--auto` would have answered."""
    header = ["language", "label set", "documents", "precision", "confidence", "threshold", "labelled"]
    rows = [
        [
            entry["lang"],
            entry["label_set"],
            f"{entry['documents']:,}",
            percent(entry["precision"]),
            percent(entry["confidence"]),
            "none" if entry["threshold"] is None else f"{entry['threshold']:.4f}",
            percent(entry["share"]),
        ]
        for entry in entries
    ]
    print_table(header, rows, names=2)
    shares = [{each["precision"]: each["share"] for each in entry.get("attainable", ())} for entry in entries]
    if precisions := sorted({precision for of_route in shares for precision in of_route}):
        print("\nThe percentage of documents that would get a label, at each --precision:")
        rows = [
            [entry["lang"], entry["label_set"], *(percent(of_route.get(goal)) for goal in precisions)]
            for entry, of_route in zip(entries, shares, strict=True)
        ]
        print_table([*header[:2], *map("{:g}".format, precisions)], rows, names=2)


def print_evaluation(results: list[Result]) -> None:
    is_agreement = all("llm_labelled" in result for result in results)
    scores = {
        "accuracy": "agreement" if is_agreement else "accuracy",
        **_OTHER_SCORES,
        "majority": "majority",
    }
    rows = [
        [row["lang"], row["label_set"], row["setting"], f"{row['documents']:,}", *_percents(row, *scores)]
        for row in results
    ]
    print_table(["language", "label set", "setting", "documents", *scores.values()], rows, names=3)
    _print_agreement(results)
    for result in results:
        print("\n" + printable(f"{result['lang']}, under the label set {result['label_set']}"))
        for note in _notes(result):
            print(f"  {printable(note)}")
        if levels := result.get("levels"):
            print()
            rows = [
                [str(level["level"]), f"{level['labels']:,}", *_percents(level, "micro_f1", "macro_f1")]
                for level in levels
            ]
            print_table(["level", "labels", "micro-F1", "macro-F1"], rows, names=1)
        labels, names = commonest_labels(result, _SHOWN_LABELS), result.get("names", {})
        print()
        rows = [
            [names.get(label, label), *_percents(row, "precision", "recall", "f1"), f"{row['support']:,}"]
            for label, row in labels.items()
        ]
        print_table(["label", "precision", "recall", "F1", "documents"], rows, names=1)
        if others := len(result["per_label"]) - len(labels):
            print(f"--json has {counted(others, 'more label')}.")


def _percents(figures: Result, *keys: str) -> list[str]:
    return [percent(figures[key]) for key in keys]


def _notes(result: Result) -> list[str]:
    key = "micro_f1" if result["multi_label"] else "accuracy"
    low, high = map(percent, result["intervals"][key])
    at_k = [
        f"{name} is {', '.join(f'{percent(score)} at {k}' for k, score in result[field].items())}."
        for name, field in (("Precision", "precision_at_k"), ("nDCG", "ndcg_at_k"))
        if field in result
    ]
    automatic = result["automation"]
    notes = [
        f"The 95% interval of {score_name(result)} is {low} to {high}. "
        f"Calibration error is {result['calibration_error']:.3f}.",
        " ".join(at_k),
        f"In hindsight, {counted(automatic['documents'], 'document')} ({automatic['share']:.0%}) could have "
        f"been labelled with a precision of {100 * automatic['precision']:g}%; `mhan calibrate` finds what "
        "holds for new ones.",
    ]
    if against := result.get("against"):
        low, high = (f"{100 * end:+.1f}" for end in against["interval"])
        notes.append(
            f"Against {against['model']}: {against['verdict']}, {100 * against['difference']:+.1f} points "
            f"(95% interval {low} to {high})."
        )
    elif "against" in result:
        notes.append("The old model cannot score these documents.")
    return notes


def print_transfer(results: list[Result]) -> None:
    matrix = transfer_matrix(results)
    rows = []
    for name, scores in matrix.scores.items():
        marks = ("*" if is_trained else " " for is_trained in matrix.supervised[name])
        rows.append([name, *(percent(score) + mark for score, mark in zip(scores, marks, strict=True))])
    majority = ["majority class", *(f"{percent(score)} " for score in matrix.majority)]
    print_table(["label set", *(f"{lang} " for lang in matrix.languages)], [*rows, majority], names=1)
    print("\nAccuracy, or micro-F1 if multi-label. * trained on this language; – no label in common.")
    _print_agreement(results)


def print_description(about: dict[str, Any], examples: dict[str, str]) -> None:
    """Print what `mhan info` says. `examples` has some labels of each label set."""
    model = about["model"]
    encoders = " and ".join(
        (model[f"{level}_encoder"] or model["encoder"])["name"] for level in ("word", "sentence")
    )
    has_attention = model["pooling"] == "attention"
    pooling = f"{model['attention']} attention" if has_attention else f"{model['pooling']} pooling"
    origin = [f"{key} {about[key]}" for key in ("created", "parent") if about[key]]
    print(printable(", ".join([f"Model {about['id']}", *origin])))
    print(f"Preset {about['preset']}: {encoders} encoders, {pooling}; languages share {about['share']}")
    print("Parameters: " + ", ".join(f"{part} {count:,}" for part, count in about["parameters"].items()))
    print("Versions: " + ", ".join(f"{name} {version}" for name, version in about["versions"].items()) + "\n")
    rows = [
        [
            lang,
            ", ".join(language["label_sets"]),
            language["setting"],
            language["embeddings"],
            percent(language["coverage"]),
            f"{language['documents']:,}",
        ]
        for lang, language in about["languages"].items()
    ]
    print_table(
        ["language", "label sets", "setting", "embeddings", "coverage", "training documents"], rows, 4
    )
    print()
    for name, label_set in about["label_sets"].items():
        kind = "multi-label" if label_set["multi_label"] else "single-label"
        facts = [kind, counted(len(label_set["labels"]), "label")]
        facts += [counted(label_set["levels"], "level")] * (label_set["levels"] > 1)
        facts += ["a label tree"] * (label_set["solver"] == "tree")
        print(printable(f"Label set {name} ({', '.join(facts)}): {examples[name]}"))
    print()
    new = [scored for scored in about["scores"] if scored["split"] == "new"]
    print_training({"results": [scored for scored in about["scores"] if scored not in new], "before": new})
    if about["calibration"]:
        print()
        print_calibration(about["calibration"])
    if about["generations"]:
        print("\nGenerations, the oldest first:")
    for generation in about["generations"]:
        print(printable("{id}  {created}  {operation}: ".format_map(generation) + _learnt(generation)))


def _learnt(generation: dict[str, Any]) -> str:
    facts = [
        f"{counted(part['documents'], 'unlabelled document' if part['action'] == 'adapt' else 'document')} "
        f"in {part['lang']} ({part['label_set']})"
        + f" and {part['replayed']:,} replayed"
        * bool(part["replayed"])
        for part in generation["learnt"]
    ]
    facts += [
        f"{counted(labels['count'], 'label')} {change} {'to' if change == 'added' else 'from'} {name}"
        + f" ({', '.join(labels['such_as'])}{', …' * (labels['count'] > len(labels['such_as']))})"
        * (generation["operation"] == "extend")
        for name, changes in generation["labels"].items()
        for change, labels in changes.items()
        if labels["count"]
    ]
    return "; ".join(facts) or "no documents"
