import gzip
import json

from helpers import QUICK, SAMPLE

from experiments.harness import Bench, Table, mean_row, publish


def test_a_run_is_remembered_and_its_table_is_written_three_ways(tmp_path, monkeypatch):
    (corpus := tmp_path / "data" / "sample" / "en").mkdir(parents=True)
    for split in ("train", "test"):
        (corpus / f"{split}.jsonl.gz").write_bytes(gzip.compress((SAMPLE / f"en.{split}.jsonl").read_bytes()))
    bench = Bench(tmp_path / "data", tmp_path / "out", full=False)
    first = bench.train("run", bench.languages(["sample/en"]), QUICK)
    monkeypatch.setattr("mhan.train", None, raising=False)
    assert bench.train("run", {}, {}) == first
    assert first["test"]["en"] > 70

    row = mean_row("two runs", [{"en": 80, "de": 60}, {"en": 90, "de": 61}], ["en", "de"])
    markdown = publish(Table("scores", ["model", "en", "de", "mean"], [row]), tmp_path)
    assert markdown.splitlines()[-1] == "| two runs | 85.0 | 60.5 | 72.8 |"
    assert json.loads((tmp_path / "scores.json").read_text())["rows"] == [["two runs", [85, 60.5, 72.75]]]
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG")
