"""Writing the standard JSON Lines and a config that trains on them."""

import gzip
import json
import logging
from collections.abc import Iterable
from pathlib import Path

from data_prep.articles import Splits
from mhan.errors import MhanError
from mhan.system.files import replacing

logger = logging.getLogger(__name__)


def write_corpus(
    folder: Path, languages: dict[str, Splits], *, label_set: str | None = None, zero_shot: bool = False
) -> None:
    """Write `<folder>/<lang>/<split>.jsonl.gz` and `<folder>/config.yaml`.

    In the config all languages share `label_set`, if one is given. With `zero_shot`, only the
    language of that name trains and the others are tested.
    """
    entries = []
    for lang, splits in languages.items():
        files = _write_language(folder, lang, splits)
        if zero_shot and lang != label_set:
            files = {name: path for name, path in files.items() if name == "test"}
        if label_set and files:
            entries.append(_config_entry(lang, {**files, "label_set": label_set}))
        elif "train" in files:
            entries.append(_config_entry(lang, files))
        else:
            logger.warning("%s has no training documents, so config.yaml leaves it out", lang)
    if not entries:
        raise MhanError(f"found no documents to train on for {folder.name}; check the --source folder")
    write_lines(folder / "config.yaml", ["# mhan train config.yaml --out MODEL", "languages:", *entries])


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write a whole UTF-8 file or none, gzipped if its name says so. Equal lines give equal bytes."""
    with (
        replacing(path) as partial,
        partial.open("wb") as raw,
        gzip.GzipFile("", "wb", 6, raw, mtime=0) if path.suffix == ".gz" else raw as file,
    ):
        for line in lines:
            file.write(f"{line}\n".encode())


def _write_language(folder: Path, lang: str, splits: Splits) -> dict[str, str]:
    """Write each split that has documents, and return their paths relative to `folder`."""
    files = {}
    written = 0
    for name, articles in splits.items():
        if not articles:
            continue
        rows = (
            {
                "id": f"{folder.name}-{lang}-{number:06d}",
                "lang": lang,
                "title": article.title,
                "text": article.text,
                "labels": article.labels,
                **article.extra,
            }
            for number, article in enumerate(articles, start=written)
        )
        files[name] = f"{lang}/{name}.jsonl.gz"
        write_lines(folder / files[name], (json.dumps(row, ensure_ascii=False) for row in rows))
        written += len(articles)
    labels = {label for articles in splits.values() for article in articles for label in article.labels}
    sizes = ", ".join(f"{len(splits[name])} {name}" for name in files)
    logger.info("%s/%s: %s; %d labels", folder.name, lang, sizes or "no documents", len(labels))
    return files


def _config_entry(lang: str, keys: dict[str, str]) -> str:
    return f"  {lang}: {{{', '.join(f'{key}: {value}' for key, value in keys.items())}}}"
