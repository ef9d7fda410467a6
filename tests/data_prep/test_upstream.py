"""Downloads, from a server on loopback."""

import io
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from data_prep import upstream
from data_prep.__main__ import prepare
from data_prep.recipes import RECIPES
from mhan.errors import MhanError

STORY = b"Late goal\n\nThe hosts won."
TABLE = b"Sport;Ein Sieg.\n"


@pytest.fixture
def served(monkeypatch):
    """What the server answers, by path. Both of the download's addresses point at it."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path, b""))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        base = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(upstream, "FILE_URL", base + "/{commit}/{path}")
        monkeypatch.setattr(upstream, "ARCHIVE_URL", base + "/{commit}.tar.gz")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield files
        server.shutdown()
        thread.join()


@pytest.fixture
def pin(monkeypatch, lay_out):
    """Pins a recipe to some files at the commit "abc"."""

    def pin_to(name, files):
        recipe = RECIPES[name]
        pinned = replace(recipe.upstream, commit="abc", checksum=recipe.upstream.checksum_of(lay_out(files)))
        monkeypatch.setitem(RECIPES, name, replace(recipe, upstream=pinned))
        return pinned

    return pin_to


def archive_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"repository-abc/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def test_named_files_are_downloaded_one_by_one(served, pin, out):
    pin("gnad10k", {"test.csv": TABLE})
    served["/abc/test.csv"] = TABLE
    prepare("gnad10k", out)
    assert (out / "gnad10k/de/train.jsonl.gz").exists()


def test_an_archive_gives_only_the_matching_files_inside_the_folder(served, pin, tmp_path):
    pinned = pin("bbc", {"sport/1.txt": STORY})
    others = ("README.txt", "old/data/thucnews/sport/2.txt", "data/thucnews/../escaped.txt")
    served["/abc.tar.gz"] = archive_of({"data/thucnews/sport/1.txt": STORY} | dict.fromkeys(others, b"x"))
    pinned.download(tmp_path / "cache" / "bbc")
    assert list((tmp_path / "cache").rglob("*.txt")) == [tmp_path / "cache/bbc/sport/1.txt"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "cannot download .*404.*--source"),
        (b"<html>Sign in</html>", "cannot download"),
        (archive_of({"data/thucnews/sport/1.txt": STORY})[:60], "cannot download"),
        (archive_of({"data/thucnews/sport/1.txt": STORY + b"!"}), "wrong checksum"),
        (archive_of({"data/thucnews/tech/1.txt": STORY}), "wrong checksum"),
    ],
    ids=["missing", "no archive", "cut short", "altered", "moved"],
)
def test_a_bad_download_writes_nothing_and_the_next_one_works(served, pin, out, answer, message):
    pin("bbc", {"sport/1.txt": STORY})
    if answer:
        served["/abc.tar.gz"] = answer
    with pytest.raises(MhanError, match=message):
        prepare("bbc", out)
    assert not out.exists()

    served["/abc.tar.gz"] = archive_of({"data/thucnews/sport/1.txt": STORY})
    prepare("bbc", out)
    assert (out / "bbc/config.yaml").exists()


def test_a_local_copy_of_the_pinned_files_gets_no_warning(pin, lay_out, out, caplog):
    pin("gnad10k", {"test.csv": TABLE})
    prepare("gnad10k", out, lay_out({"README.md": "Not part of the corpus."}))
    assert "differs" not in caplog.text
