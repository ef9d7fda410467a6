"""The vector files that `experiments.alignment` wrote."""

from collections.abc import Iterable

from experiments.harness import Bench


def spaces(bench: Bench, languages: Iterable[str], *, aligned: bool) -> dict[str, str]:
    """The file of English and of each language."""
    names = {"en": "en.vec"} | {
        lang: f"{lang}.aligned.vec" if aligned else f"{lang}.vec" for lang in languages
    }
    paths = {lang: bench.out / "vectors" / name for lang, name in names.items()}
    if not all(path.exists() for path in paths.values()):
        raise SystemExit(f"first run: python -m experiments.alignment {bench.data} --out {bench.out}")
    return {lang: str(path) for lang, path in paths.items()}
