"""Reuters-21578 in the ModApte split, with the topics that occur in both train and test."""

import html
import re
from pathlib import Path

from data_prep.articles import Article
from data_prep.recipe import Recipe
from data_prep.splitting import with_dev
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus

# The pinned copy's reut2-003.sgm is cut short; it has the whole file under another name.
FILES = tuple(f"reut2-{number:03d}{'-full' if number == 3 else ''}.sgm" for number in range(22))
STORY = re.compile(r'<REUTERS TOPICS="YES" LEWISSPLIT="(TRAIN|TEST)".*?</REUTERS>', re.DOTALL)
SIGN_OFF = re.compile(r"(?:\breuter\s*)?&#3;\s*\Z", re.IGNORECASE)
# Lines are hard-wrapped, and only an indent opens a paragraph.
WRAP = re.compile(r"\n(?! {2})")


def build(source: Path, folder: Path) -> None:
    stories: dict[str, list[str]] = {"TRAIN": [], "TEST": []}
    for name in FILES:
        path = source / name if (source / name).exists() else source / name.replace("-full", "")
        for story in STORY.finditer(path.read_text(encoding="latin-1")):
            stories[story[1]].append(story[0])
    shared = set.intersection(
        *({topic for story in side for topic in _topics(story)} for side in stories.values())
    )
    train, test = (
        [
            _article(story, topics)
            for story in side
            if (topics := [topic for topic in _topics(story) if topic in shared])
        ]
        for side in stories.values()
    )
    # Repeated stories stay, as in published results.
    write_corpus(folder, {"en": with_dev(train, test)})


def _element(story: str, tag: str) -> str:
    found = re.search(f"<{tag}(?: [^>]*)?>(.*?)</{tag}>", story, re.DOTALL)
    return found[1] if found else ""


def _topics(story: str) -> list[str]:
    return re.findall("<D>(.*?)</D>", _element(story, "TOPICS"))


def _article(story: str, topics: list[str]) -> Article:
    title = _element(story, "TITLE")
    body = _element(story, "BODY") or title or _element(story, "TEXT")
    return Article(html.unescape(WRAP.sub(" ", SIGN_OFF.sub("", body))), topics, html.unescape(title))


RECIPE = Recipe(
    summary="Reuters-21578 (ModApte), English, 90 topics, multi-label",
    licence="© Reuters; released for research only (confirm with the publisher)",
    citation="Lewis, Reuters-21578 text categorization test collection, Distribution 1.0",
    build=build,
    upstream=Upstream(
        repository="loki86/ksr_zadanie1V2",
        commit="d16457fd9d6d2b623fffc163746092b89a6e2fef",
        files=FILES,
        checksum="2ce0e3fb163d28c6983866bd842677d6c006789c1c47fed2ececbf2d30fbd92e",
    ),
)
