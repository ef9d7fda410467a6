"""The layouts in which other programs keep a corpus."""

import io
import json
import shutil

import openpyxl
import pyarrow
import pyarrow.feather
import pyarrow.ipc
import pytest

from mhan.data.document import Columns
from mhan.errors import MhanError

FEATURES = {"info": {"features": {"label": {"names": ["a", "b"]}}}}
TABLE = pyarrow.table(
    {"text": ["One", "Two"], "label": [1, 0]}, metadata={"huggingface": json.dumps(FEATURES)}
)


def arrow_stream():
    with pyarrow.ipc.new_stream(file := io.BytesIO(), TABLE.schema) as writer:
        writer.write_table(TABLE, max_chunksize=1)
    return file.getvalue()


def test_feather(pairs, tmp_path):
    pyarrow.feather.write_feather(TABLE, tmp_path / "a.feather")
    assert pairs(None, "a.feather") == [("One", "b"), ("Two", "a")]


@pytest.mark.parametrize("name", ["saved", "saved.zip"])
def test_a_dataset_that_hugging_face_saved(pairs, tmp_path, caplog, name):
    (folder := tmp_path / "saved" / "train").mkdir(parents=True)
    for file in ("data-00000-of-00001.arrow", "cache-0a1b.arrow"):
        (folder / file).write_bytes(arrow_stream())
    for file in ("state.json", "dataset_info.json", "../dataset_dict.json"):
        (folder / file).write_text('{"description": "Of the data"}')
    shutil.make_archive(folder.parent, "zip", folder.parent)
    assert pairs(None, name) == [("One", "b"), ("Two", "a")]
    assert not caplog.text


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-20], lambda data: data.replace(b"\3\0\0\0One", b"\3\0\0\x7fOne")]
)
def test_a_damaged_arrow_file_is_refused(read, damage):
    with pytest.raises(MhanError, match=r"a.arrow: is damaged"):
        read(damage(arrow_stream()), "a.arrow")


def test_magpie_has_a_file_of_labels_beside_each_text(pairs, tmp_path):
    (tmp_path / "1.txt").write_text("One")
    (tmp_path / "1.lab").write_text("solar wind\nb\n")
    assert pairs(None, tmp_path) == [("One", "solar wind", "b")]


def test_unknown_files_beside_the_texts_are_named_as_possible_labels(read, tmp_path, caplog):
    (tmp_path / "1.txt").write_text("One")
    (tmp_path / "1.cat").write_text("a")
    read(None, tmp_path)
    assert "1.cat; if they hold the labels of the texts beside them" in caplog.text


@pytest.mark.parametrize(
    "columns", [Columns(), Columns(text=("dc.description.abstract",), labels="dc.subject")]
)
def test_the_columns_of_one_field_of_dspace_are_joined(read, columns):
    content = (
        "id,collection,dc.title[en],dc.description.abstract[en],dc.subject,dc.subject[],dc.subject[en]\n"
        '1,9/1,A,One,"a, b||c",,d\n2,9/1,B,Two,,e,\n'
    )
    found = [(each.title, each.text, *each.labels) for each in read(content, columns=columns)]
    assert found == [("A", "One", "a, b", "c", "d"), ("B", "Two", "e")]


@pytest.mark.parametrize("wrap", [lambda export: export, lambda export: {"db": [export]}])
def test_a_database_export_with_its_labels_in_another_table(read, wrap):
    tables = {
        "posts": [{"id": "p1", "plaintext": "One"}, {"id": "p2", "plaintext": "Two"}],
        "tags": [{"id": "t1", "name": "a"}],
        "posts_tags": [{"post_id": "p1", "tag_id": "t1"}],
    }
    content = json.dumps(wrap({"meta": {"version": "5"}, "data": tables}), indent=1)
    assert [post.text for post in read(content, "a.json", need_labels=False)] == ["One", "Two"]
    with pytest.raises(MhanError, match='not in "posts" but in a separate list, "tags"'):
        read(content, "a.json")


def test_a_stray_cell_in_the_far_corner_is_named_as_the_cause(read, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["XFD1000000"] = "text", "One", "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(MhanError, match="delete stray cells"):
        read(None, "a.xlsx")
