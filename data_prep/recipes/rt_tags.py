"""A sample of russian.rt.com with its editors' tags: zipped JSON Lines."""

import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep.articles import Article, usable, with_common_labels
from data_prep.recipe import Recipe
from data_prep.splitting import shuffled, split_anew
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus

FILES = tuple(f"russia_today_{number}.jsonlines.zip" for number in range(8))
# A video player's script, which names the site's section. It ends with the first blank line.
PLAYER = re.compile(r"jwplayer\.key=.*?(?:\n\n|\Z)", re.DOTALL)
SAMPLE = 4000
MIN_DOCUMENTS = 20


def build(source: Path, folder: Path) -> None:
    articles = usable(
        Article(f"{story['summary']}\n{PLAYER.sub('', story['content'])}", story["keywords"], story["title"])
        for name in FILES
        for story in _stories(source / name)
    )
    write_corpus(folder, {"ru": split_anew(with_common_labels(shuffled(articles)[:SAMPLE], MIN_DOCUMENTS))})


def _stories(path: Path) -> Iterator[dict[str, Any]]:
    with zipfile.ZipFile(path) as archive, archive.open(path.stem) as lines:
        yield from map(json.loads, lines)


RECIPE = Recipe(
    summary="4,000 articles of russian.rt.com, editors' tags, multi-label",
    licence="none stated",
    citation="collected by M. Nefedov (github.com/mannefedov/ru_kw_eval_datasets)",
    build=build,
    upstream=Upstream(
        repository="mannefedov/ru_kw_eval_datasets",
        commit="f0492949945f669d8fc064d703eb6f02c2e9f553",
        root="data",
        files=FILES,
        checksum="bc175257b458bb64323f512ed0b68aee054cd4f763c72ac0137d88c0f4d58648",
    ),
)
