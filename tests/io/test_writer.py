import csv
import datetime
import json

import openpyxl
import pyarrow.parquet
import pytest

from mhan.data.document import Document
from mhan.errors import MhanError
from mhan.io.writer import TABLES, open_writer

PREDICTION = {"id": "1", "labels": ["سياسة", "b"], "scores": {"سياسة": 0.75, "b": 0.5}}
FAILURE = {"id": "2", "labels": [], "error": "no text"}
FORMULAS = ["=1+1", "+A1", "-2+A1", "@SUM(A1)", "\t=A1"]


def write(path, *rows, **options):
    with open_writer(path, **options) as writer:
        for row in rows:
            writer.write(Document("", row=row), PREDICTION)
    return path


def cells(path):
    if path.suffix == ".xlsx":
        return [list(row) for row in openpyxl.load_workbook(path).active.values]
    if path.suffix == ".parquet":
        table = pyarrow.parquet.read_table(path)
        return [table.column_names, *(list(row.values()) for row in table.to_pylist())]
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def test_json_lines(tmp_path, capsys):
    line = json.dumps(PREDICTION, ensure_ascii=False) + "\n"
    write(None, {})
    assert capsys.readouterr().out == line
    assert write(tmp_path / "new" / "out.jsonl", {}, {}).read_text("utf-8") == line * 2


def test_a_file_name_that_is_not_utf8_does_not_stop_the_output(tmp_path):
    with open_writer(tmp_path / "out.jsonl") as writer:
        writer.write(Document(""), PREDICTION | {"id": "caf\udce9.txt"})
    assert json.loads((tmp_path / "out.jsonl").read_bytes()) == PREDICTION | {"id": "caf?.txt"}


@pytest.mark.parametrize("suffix", TABLES)
def test_a_table_keeps_every_column(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    with open_writer(path, prefix="p_") as writer:
        writer.write(Document("", row={"id": "007", "Body": 'سلام, "a"\nb\t'}), PREDICTION)
        writer.flush()
        writer.write(Document("", row={"late": "x\ud83d", "id": "1e3"}), FAILURE)
    header, first, second = cells(path)
    assert header == ["id", "Body", "late", "p_labels", "p_scores", "p_error", "p_model"]
    assert first[:2] == ["007", 'سلام, "a"\nb\t']
    assert [cell or None for cell in second] == ["1e3", None, "x\ufffd", None, None, "no text", None]
    if suffix == ".parquet":
        assert (first[3], dict(first[4])) == (PREDICTION["labels"], PREDICTION["scores"])
    else:
        assert (first[3], json.loads(first[4])) == ("سياسة; b", PREDICTION["scores"])
    assert [each.name for each in tmp_path.iterdir()] == [path.name]


def test_a_document_without_columns_brings_its_text(tmp_path):
    with open_writer(tmp_path / "out.csv") as writer:
        writer.write(Document("One", id="a.txt"), {"labels": ["a;b"]})
    assert cells(tmp_path / "out.csv")[1] == ["a.txt", "One", '["a;b"]', "", "", ""]


def test_csv_has_a_signature_and_no_formulas(tmp_path, caplog):
    path = write(tmp_path / "out.csv", *({"=x": text} for text in [*FORMULAS, "-1.5", "-"]))
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert [row[0] for row in cells(path)] == ["'=x", *("'" + text for text in FORMULAS), "-1.5", "-"]
    assert "6 cells" in caplog.text


def test_in_excel_text_stays_text_and_numbers_numbers(tmp_path):
    texts = [*FORMULAS, "http://example.org", "17", "<r>a & b</r>", "#N/A"]
    others = [17, 1.5, True, datetime.datetime(2020, 5, 3, 10, 30)]
    path = write(tmp_path / "out.xlsx", *({"x": value} for value in [*texts, 10**18 + 1, *others]))
    column = openpyxl.load_workbook(path).active["A"][1:]
    assert [cell.value for cell in column] == [*texts, str(10**18 + 1), *others]
    assert {cell.data_type for cell in column[: len(texts)]} == {"s"}


def test_excel_cuts_nothing(tmp_path, caplog):
    text = "ab" + "😀" * 20_000 + "c" * 40_000
    header, row = cells(write(tmp_path / "out.xlsx", {"Body": text, "next": "x"}))
    assert header[:4] == ["Body", "Body (2)", "Body (3)", "next"]
    assert "".join(row[:3]) == text
    assert max(len(part.encode("utf-16-le")) for part in row[:3]) <= 2 * 32_767
    assert '"Body" has text too long' in caplog.text


def test_excel_refuses_too_many_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("mhan.io.outputs.table.EXCEL_ROWS", 3)
    with pytest.raises(MhanError, match="at most 3 rows"):
        write(tmp_path / "out.xlsx", {}, {}, {})


def test_parquet_keeps_types_where_rows_agree(tmp_path, monkeypatch):
    monkeypatch.setattr("mhan.io.outputs.parquet._BATCH_ROWS", 1)
    first = {"number": 1, "list": [], "mixed": 1, "big": 2**60 + 1, "object": {}}
    second = {"number": 1.5, "list": ["a"], "mixed": "a", "big": 0.5, "object": {}}
    _, first, second = cells(write(tmp_path / "out.parquet", first, second))
    assert first[:5] == [1, [], "1", str(2**60 + 1), "{}"]
    assert second[:5] == [1.5, ["a"], "a", "0.5", "{}"]


@pytest.mark.parametrize("suffix", TABLES)
def test_a_clash_names_the_prefix_option(tmp_path, suffix):
    with pytest.raises(MhanError, match=r'"MHAN_labels".*--prefix'):
        write(tmp_path / f"out{suffix}", {"a": 1}, {"MHAN_labels": "x"})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".jsonl", *TABLES])
def test_an_interrupted_run_leaves_the_old_file(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), open_writer(path) as writer:
        writer.write(Document("One"), PREDICTION)
        writer.flush()
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_an_unknown_suffix_lists_the_known(tmp_path):
    with pytest.raises(MhanError, match=r"\.jsonl, \.csv"):
        write(tmp_path / "out.docx")
