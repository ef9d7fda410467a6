"""Language detection on the corpora's titles and whole texts: mhan's, and that of libraries on their own.

Each figure is a mean over languages, so that a large corpus counts for no more than a small one.
"""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from statistics import mean

from experiments.harness import Bench, Table, main
from experiments.suites import full_text, language_of, read_split
from mhan.text.detection import detect_language
from mhan.text.languages import normalise_language

Detector = Callable[[str], str | None]
# By language.
Texts = Mapping[str, list[str]]

_TEXTS_A_CORPUS = 100
# The libraries read as much of a text as mhan does.
_CHARACTERS = 400


def sample(bench: Bench, split: str) -> dict[str, Texts]:
    """Titles and whole texts from every corpus that has this split."""
    titles, texts = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for path in sorted(bench.data.glob(f"*/*/{split}.jsonl.gz")):
        corpus = path.parent.relative_to(bench.data).as_posix()
        rows = read_split(bench.data, corpus, split)
        for row in rows if bench.full else random.Random(0).sample(rows, min(_TEXTS_A_CORPUS, len(rows))):
            texts[language_of(corpus)].append(full_text(row))
            if row["title"]:
                titles[language_of(corpus)].append(row["title"])
    return {"titles": titles, "whole texts": texts}


def _accuracy(detect: Callable[[str, str], str | None], texts: Texts) -> float:
    """`detect` gets a text and its true language."""
    return 100 * mean(mean(detect(text, lang) == lang for text in texts[lang]) for lang in texts)


def _py3langid() -> Detector:
    import py3langid

    return lambda text: py3langid.classify(text)[0]


def _cld2() -> Detector:
    import pycld2

    def detect(text: str) -> str:
        # CLD2 refuses control characters.
        printable = text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
        return str(pycld2.detect(printable, isPlainText=True, bestEffort=True)[2][0][1])

    return detect


def _lingua() -> Detector:
    from lingua import LanguageDetectorBuilder

    detector = LanguageDetectorBuilder.from_all_languages().build()
    return lambda text: (found := detector.detect_language_of(text)) and found.iso_code_639_1.name


def _heliport() -> Detector:
    from heliport import Identifier

    return partial(Identifier().identify, ignore_confidence=True)


def _measure(load: Callable[[], Detector], kinds: Mapping[str, Texts]) -> list[float]:
    started = time.process_time()
    detect = load()
    detect("Merkel in Paris")
    loaded = time.process_time()
    accuracies = [
        _accuracy(lambda text, _: normalise_language(detect(text[:_CHARACTERS]) or ""), texts)
        for texts in kinds.values()
    ]
    count = sum(len(members) for texts in kinds.values() for members in texts.values())
    return [*accuracies, 1e6 * (time.process_time() - loaded) / count, 1e3 * (loaded - started)]


def libraries(bench: Bench) -> Table:
    """Each library that is installed, on dev, with no language expected."""
    loaders = {"py3langid": _py3langid, "pycld2": _cld2, "lingua": _lingua, "heliport": _heliport}
    installed = {name: load for name, load in loaders.items() if find_spec(name)}
    kinds = sample(bench, "dev")
    rows = [
        (name, _measure(load, kinds))
        for name, load in (installed | {"mhan": lambda: detect_language}).items()
    ]
    header = ["library", *kinds, "µs a text", "ms to load"]
    return Table("detection-libraries", header, rows, "percent", plotted=slice(2))


def in_models(bench: Bench, split: str) -> Table:
    """mhan's detection, by the languages that a model expects."""
    kinds = sample(bench, split)
    expectations: dict[str, Callable[[str], list[str]]] = {
        "no language": lambda _: [],
        "the text's language": lambda lang: [lang],
        "that, en, de, ar and zh": lambda lang: sorted({lang, "en", "de", "ar", "zh"}),
        "all the corpora's languages": lambda _: list(kinds["whole texts"]),
        "English alone": lambda _: ["en"],
    }

    def accuracies(expected: Callable[[str], list[str]]) -> list[float]:
        return [
            _accuracy(lambda text, lang: detect_language(text, expected(lang)), texts)
            for texts in kinds.values()
        ]

    rows = [(name, accuracies(expected)) for name, expected in expectations.items()]
    return Table(f"detection-{split}", ["the model expects", *kinds], rows, "percent")


if __name__ == "__main__":
    splits = {split: partial(in_models, split=split) for split in ("dev", "test")}
    main(__doc__, {"libraries": libraries, **splits})
