import json
from types import SimpleNamespace

import pytest
from helpers import sample

from mhan.cli.main import main
from mhan.data.split_names import split_of_file

TRAIN = """Titel;Inhalt;Ressort
Sieg;Die Mannschaft gewinnt das Spiel in Köln.;Sport|Köln
Wahl;Die Bürger wählen am Sonntag einen neuen Rat.;Politik
Tor;Der Stürmer trifft in der letzten Minute.;sport
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mhan.embeddings.multilingual.cached_multilingual", lambda: None)
    (tmp_path / "train.csv").write_bytes(TRAIN.encode("cp1252"))
    record = {"text": "Der Stürmer trifft in der letzten Minute.", "labels": ["\x1b[31m[/b]"]}
    (tmp_path / "test.jsonl").write_text(json.dumps(record))


def test_shows_how_files_were_read_and_what_is_wrong(capsys):
    assert main(["check", "train.csv", "test.jsonl"]) == 0
    out = capsys.readouterr().out
    assert "csv, cp1252, delimiter ';', label separator '|'" in out
    assert "title = Titel, text = Inhalt, labels = Ressort" in out
    assert '"Sport" (1) / "sport" (1)' in out
    assert "Serious: 1 document in test with the text of one in train, or nearly" in out
    assert "\\x1b[31m[/b]" in out and "\x1b" not in out


def test_json_with_coverage(capsys, monkeypatch):
    embedding = SimpleNamespace(
        encode=list, known=lambda words: sum(map(str.isascii, words)) / len(words) / 2
    )
    monkeypatch.setattr("mhan.embeddings.multilingual.cached_multilingual", lambda: embedding)
    assert main(["check", "train.csv", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    (german,) = report["languages"]
    assert (german["lang"], german["split"], german["documents"]) == ("de", "train", 3)
    assert german["labels"] == {"Sport": 1, "Köln": 1, "Politik": 1, "sport": 1}
    assert 0 < german["coverage"] < 0.5
    assert report["files"][0]["columns"]["text"] == ["Inhalt"]
    assert {"label_spelling", "rare_labels", "low_coverage"} == {each["kind"] for each in report["findings"]}


def test_a_file_may_lack_labels_but_not_documents(tmp_path, capsys):
    (tmp_path / "new.csv").write_text("text\nOne\n")
    assert main(["check", "new.csv", "--lang", "en"]) == 0
    assert "1 document with no labels" in capsys.readouterr().out
    (tmp_path / "new.csv").write_text("text\n")
    assert main(["check", "new.csv"]) == 2
    assert "new.csv: no documents" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("path", "kind", "split"),
    [
        ("en/dev.jsonl.gz", "jsonl", "dev"),
        ("cooking.valid", "fasttext", "dev"),
        ("NewsTestSet2.csv", "csv", "test"),
        ("test/part-1.csv", "csv", "test"),
        ("test/train.csv", "csv", "train"),
        ("my-test-run/latest.csv", "csv", "train"),
        ("test/sport/train.txt", "text", "test"),
    ],
)
def test_the_split_is_in_the_name(path, kind, split):
    assert split_of_file(path, one_document=kind in ("text", "html")) == split


def findings(capsys, *arguments):
    assert main(["check", *arguments, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    return report["languages"], {each["kind"]: each for each in report["findings"] if each["serious"]}


def test_a_stray_document_is_in_the_language_that_training_gives_it(tmp_path, capsys):
    records = [{"text": each["text"], "labels": each["labels"]} for each in sample("en") + sample("de")[:1]]
    records[-1]["labels"] = records[0]["labels"]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, [*records, {"text": ""}])))
    (english,), serious = findings(capsys, "a.jsonl")
    assert (english["lang"], english["documents"], english["empty"], serious) == (
        "en",
        len(records) + 1,
        1,
        {},
    )


def test_a_config_gives_the_files_the_columns_and_the_label_rules(tmp_path, capsys):
    (tmp_path / "c.yaml").write_text(
        "languages: {de: {train: train.csv}}\n"
        "label_sets: {desk: {column: Ressort}, head: {column: Titel}}\n"
        "labels: {rename: {sport: Sport}, exclude: [Köln]}\n",
        "utf-8",
    )
    (german,), serious = findings(capsys, "c.yaml")
    assert german["label_sets"] == {
        "desk": {"Sport": 2, "Politik": 1},
        "head": {"Sieg": 1, "Wahl": 1, "Tor": 1},
    }
    assert set(serious) == {"rare_labels"}
    assert main(["check", "c.yaml", "train.csv"]) == 2


def test_flags_name_any_column_and_unread_text_is_serious(tmp_path, capsys):
    record = {"k": "Hi", "l": "de", "teaser": "Kurz", "m": {"copy": "Viele Wörter " * 9, "x": "a"}}
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    flags = ["--title-column", "k", "--lang-column", "l", "--id-column", "m.x", "--label-column", "m.x"]
    (german,), serious = findings(capsys, "a.jsonl", *flags)
    assert (german["lang"], german["labels"]) == ("de", {"a": 1})
    assert '"m.copy"' in serious["unread_text"]["message"]
    assert "unread_text" not in findings(capsys, "a.jsonl", *flags, "--text-column", "m.copy")[1]
