"""Fars News by section, without misfiled archive stories and the bylines that name a desk."""

import re
from pathlib import Path
from typing import Any

from data_prep.articles import Article, usable, with_common_labels
from data_prep.reading import read_json
from data_prep.recipe import Recipe
from data_prep.recipes import persian_course
from data_prep.splitting import split_anew
from data_prep.writing import write_corpus

FILES = tuple(f"fars-news-{number}.json" for number in range(1, 6))
ARCHIVE_LINK = re.compile(r"/\d+/?$")
MISFILED_SECTIONS = ("arts-media", "farsplus-magazine")
# Bylines: "Fars News Agency:", "as reported by ... Fars", "the ... reporter of Fars".
BYLINE = re.compile(
    r"^خبرگزار[يی] فارس ?:"
    r"|به[ \u200c]?گزارش[^،.:\n]{1,70}?فارس\b ?،?"
    r"|(?<=خبرنگار )(?!فارس)[^،.:\n]{1,50}?(?=فارس\b)"
)
MIN_DOCUMENTS = 20


def build(source: Path, folder: Path) -> None:
    articles = usable(
        Article(
            BYLINE.sub("", "\n".join([story["abstract"], *story["paragraphs"]])),
            [story["cat"]],
            story["title"],
        )
        for name in FILES
        for story in read_json(source / name)
        if not _is_often_misfiled(story)
    )
    write_corpus(folder, {"fa": split_anew(with_common_labels(articles, MIN_DOCUMENTS))})


def _is_often_misfiled(story: dict[str, Any]) -> bool:
    return bool(ARCHIVE_LINK.search(story["link"]) and (story["subcat"] or story["cat"] in MISFILED_SECTIONS))


RECIPE = Recipe(
    summary="Fars News, Persian, 7 sections",
    licence=persian_course.LICENCE,
    citation=persian_course.CITATION,
    build=build,
    upstream=persian_course.upstream(
        root="exploring-datasets/news",
        files=FILES,
        checksum="aec23bb8e33eb0835b5770216f0affbdd962bbebbdc0d01eb2eb186381c7306c",
    ),
)
