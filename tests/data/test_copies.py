"""Exact and near copies, in a corpus and against a model's hashes."""

import io
from itertools import pairwise

import numpy as np
import pytest
from helpers import sample
from made_up import articles

from mhan.data.checks import Checker
from mhan.data.copies import copy_pairs, fingerprint, mark_copies, recognised, sketch, stacked, with_hashes_of
from mhan.data.document import Document
from mhan.data.splits import Splitter, drop_leaks
from mhan.data.spool import Spool

TEXTS = [row["text"] for lang in ("en", "de", "ar") for row in sample(lang)]
TRAINED, FRESH = TEXTS[::2], TEXTS[1::2]
FOOTER = " ".join(row["text"] for row in sample("fr", "test")[:2])
EDITS = {
    "a credit": lambda text: f"{text} (APA)",
    "a dateline": lambda text: f"VIENNA, 3 May - {text}",
    "a word changed": lambda text: " ".join([*text.split()[:9], "today", *text.split()[10:]]),
    "the end cut": lambda text: text[: len(text) * 9 // 10],
}


def sketches(texts):
    return stacked(sketch(Document(text)) for text in texts)


def records(texts):
    spool = Spool(io.BytesIO())
    return [spool.add(Document(text, labels=("a",), date="2024-03-31")) for text in texts]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("footer", ["", FOOTER], ids=["plain", "boilerplate"])
def test_edited_copies_are_recognised_and_other_texts_are_not(edit, footer):
    hashes = with_hashes_of(sketches(text + footer for text in TRAINED))
    assert recognised(sketches(EDITS[edit](text) + footer for text in TRAINED), hashes).mean() > 0.9
    assert recognised(sketches(EDITS[edit](text) + footer for text in FRESH), hashes).mean() < 0.05


def test_a_shared_footer_makes_no_copies():
    assert len(copy_pairs(sketches(text + FOOTER for text in TEXTS))) < 0.05 * len(TEXTS)


def test_one_story_in_many_versions_counts_once_across_batches():
    versions = [Document(f"{FOOTER} Page {number}") for number in range(600)]
    assert sum(not is_repeated for *_, is_repeated in mark_copies(versions, None)) == 1


def test_the_fingerprints_of_older_models_recognise_exact_copies():
    hashes = np.sort(np.array([fingerprint(Document(text)) % 2**32 for text in TRAINED], np.uint32))
    assert recognised(sketches([TRAINED[0].upper(), FRESH[0]]), hashes).tolist() == [True, False]


def test_sketches_stay_as_models_have_stored_them():
    assert sketches(["The harbour side won the cup final."])[0, [0, 1, 16]].tolist() == [
        952869490,
        1291313567,
        92874228,
    ]


def test_no_word_or_pair_of_words_is_among_the_hashes():
    words = " ".join(TRAINED[:40]).split()
    guesses = [*words, *map(" ".join, pairwise(words))]
    assert not np.isin(sketches(guesses), with_hashes_of(sketches(TRAINED))).any()


@pytest.mark.parametrize("by", ["random", "date"])
def test_a_split_keeps_near_copies_together(by):
    texts = [row["text"] for row in articles(100, 0)]
    both = records([*texts, *map(EDITS["a credit"], texts)])
    dev = Splitter([both], 0).split(both, {"dev": 0.2}, by)["dev"]
    assert len(dev) == 40 and len({both.index(record) % 100 for record in dev}) == 20


def test_given_splits_lose_their_near_copies_and_check_finds_them(caplog):
    texts = {"train": TEXTS[:5], "dev": [TEXTS[0] + " (APA)", TEXTS[5]], "test": [TEXTS[5], *[TEXTS[6]] * 2]}
    splits, checker = {split: records(members) for split, members in texts.items()}, Checker()
    drop_leaks("en", splits)
    assert [len(members) for members in splits.values()] == [5, 1, 2]
    assert "1 document left out of dev" in caplog.text
    for split, members in texts.items():
        for text in members:
            checker.add(Document(text), split, "en")
    assert sum(finding.kind == "leak" for finding in checker.findings()) == 2
