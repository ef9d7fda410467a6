import json
import logging

import numpy as np
import pytest

from mhan.cli.main import main
from mhan.embeddings import multilingual
from mhan.embeddings.subwords import learn_subwords
from mhan.embeddings.vector_files import read_vectors, write_vectors
from mhan.embeddings.words import WordEmbedding

ENGLISH = [
    first + second + "ing" for first in "bcdfghklmn" for second in ("ar", "el", "im", "ot", "us", "yn")
]
GERMAN = [f"Wort{n}" for n in range(len(ENGLISH))]


@pytest.fixture(autouse=True)
def target(tmp_path, monkeypatch):
    """A table of subwords, the same vectors as en.vec, and de.vec, which is a rotation of them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("mhan"), "handlers", [])
    target = learn_subwords(ENGLISH, size=40, width=12, seed=0)
    vectors = target.word_vectors(ENGLISH)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 12)))[0].astype(np.float32)
    write_vectors(WordEmbedding.from_vectors(ENGLISH, vectors), "en.vec")
    write_vectors(WordEmbedding.from_vectors(GERMAN, vectors @ rotation), "de.vec")
    lines = [f"{english}\t{german}\n" for english, german in zip(ENGLISH, GERMAN, strict=True)]
    (tmp_path / "train.tsv").write_text("".join(lines[:45]))
    (tmp_path / "test.tsv").write_text("".join(lines[45:]))
    (tmp_path / "news.csv").write_text(
        "title,text,lang\nTor,Basel gewinnt das Spiel.,de\nGoal,Leeds win.,en\n"
    )
    return target


def vectors(line):
    return main(["vectors", *line.split()])


def test_train_writes_vectors_and_nothing_to_standard_output(capfd):
    assert vectors("train news.csv --out news.vec.gz --width 8 --epochs 1") == 0
    embedding = read_vectors("news.vec.gz")
    assert set(embedding.words) == {"tor", "basel", "gewinnt", "das", "spiel", "goal", "leeds", "win"}
    assert embedding.table.width == 8
    out, err = capfd.readouterr()
    assert out == ""
    assert "the documents are in de, en" in err and "list all their words" in err


def test_train_leaves_out_the_words_of_one_document(tmp_path):
    (tmp_path / "mail.csv").write_text("text\nMy password is hunter2.\nMy name is Zoe.\n")
    assert vectors("train mail.csv --lang en --out mail.vec --width 2 --epochs 1") == 0
    assert set(read_vectors("mail.vec").words) == {"my", "is"}


@pytest.mark.parametrize("name", ["en.vec", "multilingual"])
def test_aligning_makes_translations_neighbours(name, target, monkeypatch, capsys):
    monkeypatch.setattr(multilingual, "load_multilingual", lambda: target)
    assert vectors(f"evaluate de.vec {name} --dictionary test.tsv --json") == 0
    assert json.loads(capsys.readouterr().out)["p_at_1"] < 0.3
    assert vectors(f"align de.vec {name} --dictionary train.tsv --out aligned.vec") == 0
    assert vectors(f"evaluate aligned.vec {name} --dictionary test.tsv") == 0
    assert capsys.readouterr().out.startswith("P@1       100.0%\nP@5       100.0%")


def test_align_without_a_list_uses_identical_words_and_says_when_it_caps(capsys):
    assert vectors("align en.vec en.vec --out same.vec --max-words 50") == 0
    assert read_vectors("same.vec").table[:] == pytest.approx(read_vectors("en.vec").table[:50], abs=0.01)
    assert "--max-words keeps more" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train news.csv --out news.csv", "news.csv"),
        ("train news.csv --out x.bin", "ending in .vec"),
        ("train news.csv --out x.vec --width 1", "2 or more"),
        ("align de.vec en.vec --dictionary train.tsv --out de.vec", "de.vec"),
        ("align de.vec en.vec --dictionary train.tsv --out ./train.tsv", "train.tsv"),
        ("align de.vec en.vec --out x.vec", "give a word list"),
        ("align de.vec fr.vec --out x.vec", "fr.vec is not a file"),
        ("evaluate de.vec en.vec --dictionary absent.tsv", "absent.tsv is not a file"),
        ("evaluate test.tsv en.vec --dictionary test.tsv", "test.tsv:1: this is not a word vector"),
    ],
)
def test_a_mistake_is_a_message_and_changes_no_file(line, message, tmp_path, capsys):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert vectors(line) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("action", ["train", "align", "evaluate"])
def test_help_has_an_example(action, capsys):
    with pytest.raises(SystemExit):
        vectors(f"{action} --help")
    assert f"example:\n  mhan vectors {action} " in capsys.readouterr().out
