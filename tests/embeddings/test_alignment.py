import numpy as np
import pytest

from mhan.embeddings import alignment
from mhan.embeddings.alignment import align, precision_at, procrustes
from mhan.embeddings.embedding import unit_rows
from mhan.embeddings.words import WordEmbedding
from mhan.errors import MhanError

COUNT, WIDTH = 600, 24
ENGLISH, GERMAN = [f"word{n}" for n in range(COUNT)], [f"Wort{n}" for n in range(COUNT)]
PAIRS = list(zip(GERMAN, ENGLISH, strict=True))
VECTORS = unit_rows(np.random.default_rng(0).normal(size=(COUNT, WIDTH)).astype(np.float32))
TARGET = WordEmbedding.from_vectors(ENGLISH, VECTORS)


def rotation(width=WIDTH):
    return np.linalg.qr(np.random.default_rng(1).normal(size=(width, width)))[0][:WIDTH].astype(np.float32)


def rotated(words=GERMAN, width=WIDTH, noise=0.0):
    vectors = VECTORS @ rotation(width) + noise * np.random.default_rng(2).normal(size=(COUNT, width))
    return WordEmbedding.from_vectors(words, vectors.astype(np.float32))


@pytest.mark.parametrize("width", [WIDTH, 31])
def test_procrustes_recovers_a_known_rotation(width):
    assert procrustes(VECTORS, VECTORS @ rotation(width)) == pytest.approx(rotation(width), abs=1e-6)
    assert procrustes(VECTORS @ rotation(width), VECTORS) == pytest.approx(rotation(width).T, abs=1e-6)


def test_a_rotated_space_is_mapped_back():
    source = rotated()
    aligned = align(source, TARGET, PAIRS[:100])
    assert precision_at(source, TARGET, PAIRS[100:])["p_at_1"] < 0.02
    assert precision_at(aligned, TARGET, PAIRS[100:]) == {
        "p_at_1": 1, "p_at_5": 1, "coverage": 1, "words": 500, "candidates": COUNT,
    }  # fmt: skip
    assert aligned.table[:] == pytest.approx(VECTORS, abs=0.02)


def test_widths_may_differ_either_way():
    wide = rotated(width=31)
    assert precision_at(align(wide, TARGET, PAIRS[:100]), TARGET, PAIRS[100:])["p_at_1"] == 1
    assert precision_at(align(TARGET, wide, PAIRS[:100]), wide, PAIRS[100:])["p_at_1"] == 1
    with pytest.raises(MhanError, match="31 numbers and the target's 24"):
        precision_at(wide, TARGET, PAIRS)


def test_column_order_and_case_do_not_matter():
    expected = align(rotated(), TARGET, PAIRS[:100])
    found = align(rotated(), TARGET, [(english.upper(), german.lower()) for german, english in PAIRS[:100]])
    assert np.array_equal(found.table.codes, expected.table.codes)


def test_column_order_is_found_when_both_vocabularies_hold_both_languages():
    noise = np.random.default_rng(3).normal(size=(2, COUNT, WIDTH)).astype(np.float32)
    source = WordEmbedding.from_vectors(GERMAN + ENGLISH, np.r_[VECTORS, noise[0]])
    target = WordEmbedding.from_vectors(ENGLISH + GERMAN, np.r_[VECTORS, noise[1]])
    assert precision_at(source, target, [pair[::-1] for pair in PAIRS])["p_at_1"] == 1


def test_identical_strings_stand_in_for_a_list():
    aligned = align(rotated(ENGLISH[:80] + GERMAN[80:]), TARGET)
    assert precision_at(aligned, TARGET, PAIRS[80:])["p_at_1"] == 1


def test_refinement_mends_a_short_list():
    source = rotated(noise=0.17)
    plain, refined = (align(source, TARGET, PAIRS[:45], refinements=count) for count in (0, 5))
    before, after = (precision_at(aligned, TARGET, PAIRS[45:])["p_at_1"] for aligned in (plain, refined))
    assert after > before + 0.05


def test_a_refinement_that_harms_is_not_kept(monkeypatch):
    wrong = np.c_[np.arange(COUNT), np.arange(COUNT)[::-1]]
    monkeypatch.setattr(alignment, "_mutual_matches", lambda source, target: wrong)
    plain, refined = (align(rotated(noise=0.1), TARGET, PAIRS[:100], refinements=count) for count in (0, 5))
    assert np.array_equal(plain.table.codes, refined.table.codes)


def test_precision_is_that_of_csls_by_its_definition(monkeypatch):
    monkeypatch.setattr(alignment, "_ROWS_AT_ONCE", 37)
    source = rotated(noise=0.3).mapped(rotation().T)
    cosines = source.word_vectors(GERMAN) @ TARGET.word_vectors(ENGLISH).T
    csls = 2 * cosines - np.sort(cosines, 1)[:, -10:].mean(1)[:, None] - np.sort(cosines, 0)[-10:].mean(0)
    hits = np.argsort(-csls, axis=1) == np.arange(COUNT)[:, None]
    scores = precision_at(source, TARGET, PAIRS)
    assert 0.1 < scores["p_at_1"] == hits[:, 0].mean() != (cosines.argmax(1) == np.arange(COUNT)).mean()
    assert scores["p_at_5"] == hits[:, :5].any(axis=1).mean()
    mutual = [[row, best] for row, best in enumerate(csls.argmax(1)) if csls[:, best].argmax() == row]
    assert (
        alignment._mutual_matches(source.word_vectors(GERMAN), TARGET.word_vectors(ENGLISH)).tolist()
        == mutual
    )


def test_any_of_several_translations_counts_and_unknown_words_lower_coverage():
    source = WordEmbedding.from_vectors(GERMAN, VECTORS)
    pairs = [
        ("Wort1", "word9"),
        ("Wort1", "word1"),
        ("Wort2", "word9"),
        ("Wort3", "absent"),
        ("fehlt", "word4"),
    ]
    scores = precision_at(source, TARGET, pairs)
    assert (scores["p_at_1"], scores["coverage"], scores["words"]) == (0.5, 0.5, 2)


def test_rare_words_of_the_list_are_scored_too(monkeypatch):
    monkeypatch.setattr(alignment, "_SCORING_CANDIDATES", 50)
    monkeypatch.setattr(alignment, "_COMMON_WORDS", 50)
    scores = precision_at(align(rotated(), TARGET, PAIRS[300:500]), TARGET, PAIRS[-20:])
    assert (scores["p_at_1"], scores["words"], scores["candidates"]) == (1, 20, 70)


def test_too_few_pairs_is_a_clear_error():
    with pytest.raises(MhanError, match=r"only 5 of the word list's 6 pairs .* at least 20"):
        align(rotated(), TARGET, [*PAIRS[:5], ("chat", "gato")])
    with pytest.raises(MhanError, match="only 0 words are spelt alike"):
        align(rotated(), TARGET)
    with pytest.raises(MhanError, match="none of the word list's 1 pairs"):
        precision_at(rotated(), TARGET, [("chat", "gato")])
