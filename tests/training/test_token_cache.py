import errno
import io
import os

import numpy as np
import pytest
from helpers import sample

from mhan.config.schema import ModelSettings
from mhan.data.document import Document
from mhan.data.spool import Documents, Spool
from mhan.embeddings.subwords import learn_subwords
from mhan.training import token_cache

TEXTS = [row["text"] for row in sample("en")]


@pytest.fixture
def tokenise(tmp_path, monkeypatch):
    monkeypatch.setenv("MHAN_CACHE", str(tmp_path / "cache"))
    embedding, write = learn_subwords(TEXTS, size=300, width=4, seed=0), token_cache._write

    def run(texts=TEXTS, digest="table", **settings):
        spool = Spool(io.BytesIO())
        documents = Documents(spool, "en", [spool.add(Document(text)) for text in texts])
        return token_cache.tokenise(documents, embedding, digest, ModelSettings(**settings), tmp_path)[0].ids

    def counted(*args):
        run.writes += 1
        write(*args)

    run.writes = 0
    monkeypatch.setattr(token_cache, "_write", counted)
    return run


def test_an_entry_is_reused_until_the_text_the_table_or_a_setting_changes(tokenise):
    assert np.array_equal(tokenise(), tokenise())
    assert isinstance(tokenise().base, np.memmap)
    assert tokenise.writes == 1
    tokenise([*TEXTS[1:], "Changed."]), tokenise(digest="other"), tokenise(max_tokens=3)
    assert tokenise.writes == 4


def test_a_damaged_entry_heals(tokenise, tmp_path):
    expected = tokenise().copy()
    next(tmp_path.glob("cache/tokens/*/ids")).write_bytes(b"\0" * expected.nbytes)
    assert np.array_equal(tokenise(), expected)


def test_the_oldest_entries_make_room(tokenise, tmp_path, monkeypatch):
    monkeypatch.setenv("MHAN_CACHE_GB", str(2.5 * tokenise().nbytes / 1e9))
    for digest in "abc":
        for entry in tmp_path.glob("cache/tokens/*"):
            os.utime(entry, (entry.stat().st_mtime / 2,) * 2)
        tokenise(digest=digest)
    assert len(list(tmp_path.glob("cache/tokens/*"))) == 2
    tokenise(digest="b"), tokenise(digest="c")
    assert tokenise.writes == 4


def test_an_entry_is_private(tokenise, tmp_path):
    (tmp_path / "cache" / "tokens").mkdir(0o755, parents=True)
    tokenise()
    assert [entry.stat().st_mode & 0o777 for entry in (tmp_path / "cache" / "tokens").iterdir()] == [0o700]


def test_a_full_cache_is_named_and_training_goes_on(tokenise, tmp_path, monkeypatch, caplog):
    def full_in_the_cache(folder, *arguments, write=token_cache._write):
        if folder.is_relative_to(tmp_path / "cache"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(folder, *arguments)

    monkeypatch.setattr(token_cache, "_write", full_in_the_cache)
    assert len(tokenise()) > len(TEXTS)
    assert f"{tmp_path / 'cache'} is out of space" in caplog.text and "MHAN_CACHE" in caplog.text
    assert not list((tmp_path / "cache" / "tokens").iterdir())


def test_training_goes_on_without_a_cache(tokenise, tmp_path):
    (tmp_path / "cache").write_text("a file in the way")
    assert len(tokenise()) > len(TEXTS)
