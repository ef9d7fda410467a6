import numpy as np

from mhan.embeddings.embedding import Table, unit_rows
from mhan.embeddings.tokenised import Tokenised
from mhan.training import code_switching
from mhan.training.code_switching import CodeSwitcher

MEANINGS, TRANSLATIONS = 10, 24


def test_a_token_becomes_one_of_its_translations_throughout_a_document(monkeypatch):
    generator = np.random.default_rng(0)
    meaning = np.arange(MEANINGS * TRANSLATIONS) % MEANINGS
    vectors = np.eye(MEANINGS)[meaning] + 0.02 * generator.normal(size=(len(meaning), MEANINGS))
    ids = generator.integers(0, MEANINGS, 2000)
    documents = Tokenised(ids, np.full(20, 100), np.full(2, 10))
    switch = CodeSwitcher.of(Table.quantise(unit_rows(vectors)), [documents.frequencies(len(meaning))])
    assert 0.55 < np.mean(meaning[switch(documents, generator).ids] == ids) < 0.8

    monkeypatch.setattr(code_switching, "_NOISE_SHARE", 0)
    switched = switch(documents, generator).ids
    assert np.array_equal(meaning[switched], ids) and np.mean(switched != ids) > 0.7
    assert all(len(set(switched[:1000][ids[:1000] == token]) - {token}) <= 1 for token in range(MEANINGS))
