"""From text to candidates and their evidence. All text is model-written."""

import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array
from sklearn.feature_extraction.text import HashingVectorizer

from mhan.data.document import Document
from mhan.scorers.tree import TreeSettings
from mhan.scorers.tree.candidates import find_candidates
from mhan.scorers.tree.ranker_fitting import fit_ranker, update_ranker
from mhan.scorers.tree.rows import heaviest_rows

FEATURES, FILLERS = 2**16, 60
NAMES = ["tennis", "sport", "weather", "opera", *(f"filler{number}" for number in range(FILLERS))]
TENNIS, SPORT, WEATHER, OPERA = range(4)
# Oldest first: the weather is in the news of late, and opera never was.
TRAIN = [
    *((Document(f"word{number} other{number}"), [4 + number]) for number in range(FILLERS)),
    *[(Document("racket serve volley", "Tennis"), [TENNIS, SPORT])] * 8,
    *[(Document("rain clouds storm"), [WEATHER])] * 8,
]


def rows_of(documents):
    vectorizer = HashingVectorizer(n_features=FEATURES, alternate_sign=False)
    terms = csr_array(vectorizer.transform([document.full_text for document in documents]))
    return heaviest_rows(terms, eye_array(FEATURES, format="csr"))


def lesson(examples, names):
    documents = [document for document, _ in examples]
    targets = csr_array([[label in own for label in range(len(names))] for _, own in examples])
    return rows_of([*documents, *map(Document, names)]), documents, targets, [[name] for name in names]


def fit(**options):
    return fit_ranker(*lesson(TRAIN, NAMES), TreeSettings(leaf_size=8), seed=0, **options)


def candidates(ranker, *texts, wanted=None):
    documents = list(map(Document, texts))
    return find_candidates(ranker, rows_of(documents), documents, wanted)


def evidence_for(found, label, document=0):
    (pair,) = np.flatnonzero((found.documents == document) & (found.labels == label))
    return {name: values[pair] for name, values in found.evidence.items()}


def best(ranker, text):
    found = candidates(ranker, text)
    return found.labels[found.evidence["tree"].argmax()]


@pytest.fixture(scope="module")
def ranker():
    return fit()


def test_each_kind_of_evidence_says_what_training_showed(ranker):
    found = candidates(ranker, "racket serve in tennis", wanted=np.array([[WEATHER, -1]]))
    tennis, sport, weather = (evidence_for(found, label) for label in (TENNIS, SPORT, WEATHER))
    assert (tennis["tree_rank"], tennis["tree"]) == (0, pytest.approx(tennis["tree_best"]))
    assert (tennis["votes"], sport["votes"], weather["votes"]) == (1, 1, 0)
    assert tennis["neighbour"] == pytest.approx(3 / 4)
    assert tennis["name_chance"] > 0 == sport["name_chance"]
    assert sport["companions"] == pytest.approx(np.sqrt(np.exp(tennis["tree"]) * 8 / 10))
    assert weather["trend"] > 0 > tennis["trend"]


def test_a_label_without_documents_is_found_by_its_name(ranker):
    assert best(ranker, "a night at the opera") == OPERA


def test_evidence_depends_on_neither_the_batch_nor_the_wanted_labels(ranker):
    alone = candidates(ranker, "storm stops tennis")
    among = candidates(ranker, "opera", "storm stops tennis", wanted=np.tile(np.arange(len(NAMES)), (2, 1)))
    assert len(alone.labels) < len(NAMES) == len(among.labels) / 2
    for label in alone.labels:
        assert evidence_for(alone, label) == pytest.approx(evidence_for(among, label, 1))


def test_an_empty_document_and_an_empty_batch(ranker):
    assert np.isfinite(list(candidates(ranker, "").evidence.values())).all()
    nothing = find_candidates(ranker, csr_array((0, FEATURES), dtype=np.float32), [])
    assert {len(values) for values in nothing.evidence.values()} == {0}


def test_a_fit_reports_progress_and_resumes(ranker):
    parts, shares = {}, []
    fit(parts=parts, progress=shares.append)
    assert shares == sorted(shares) and shares[-1] == 1
    np.testing.assert_equal(
        *(candidates(own, "tennis in the rain").evidence for own in (ranker, fit(parts=parts)))
    )


def test_an_update_adds_a_label_and_keeps_the_old(ranker):
    examples = [(Document("pawn bishop chess"), [len(NAMES)])] * 3
    updated = update_ranker(ranker, *lesson(examples, [*NAMES, "chess"]), seed=0)
    assert [best(updated, text) for text in ("pawn takes bishop", "rain and storm")] == [len(NAMES), WEATHER]
    chess = evidence_for(candidates(updated, "chess"), len(NAMES))
    assert (chess["votes"], chess["name_found"]) == (1, pytest.approx(np.log1p(3)))
