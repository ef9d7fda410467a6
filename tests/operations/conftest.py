import pytest
from helpers import quick
from made_up import CLUES, articles, shared_table

from mhan.embeddings import sources
from mhan.embeddings.embedding import Table, unit_rows
from mhan.embeddings.subwords import SubwordEmbedding, learn_subwords


@pytest.fixture(scope="session")
def desk(own_cache):
    """One label set over two languages of made-up words, on a frozen table as in the default preset."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "load_multilingual", shared_table)
        rows = articles(300, 0) + articles(200, 1, "de")
        return quick(rows, label_set="desk", embeddings="multilingual", training__max_epochs=4)


@pytest.fixture(scope="session")
def desk_folder(desk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk") / "model"
    desk.save(folder)
    return folder


@pytest.fixture
def aligned(monkeypatch):
    """Trains an English model on a table that serves every language."""
    table = learn_subwords([row["text"] for row in articles(500, 10)], size=1500, width=64, seed=0)
    vectors = unit_rows(table.table[:])
    for subject, words in enumerate(CLUES[0, :4].tolist()):
        vectors[table.encode(words).ids, subject] += 2
    table = SubwordEmbedding(table.pieces, Table.quantise(unit_rows(vectors)))
    monkeypatch.setattr(sources, "load_multilingual", lambda: table)
    settings = {"embeddings": "multilingual", "training__max_epochs": 8, "training__code_switching": False}
    return lambda **more: quick(articles(400, 0), **settings, **more)
