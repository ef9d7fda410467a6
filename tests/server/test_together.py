"""The store, where it meets subjects, edited labels and the commands that score."""

import pytest
from helpers import quick
from made_up import CLUES, articles
from running import serving

from mhan import MhanError
from mhan.data.document import Document
from mhan.io.store import Answer, Store, add_answers, queue
from mhan.io.store.database import digest

OLD = articles(200, 0, tags=True)
EDITS = {"labels": {"rename": {"arts": "culture", "money": "sport"}, "exclude": ["state"]}}


@pytest.fixture(scope="module")
def tagger():
    return quick(OLD)


@pytest.fixture(scope="module")
def edited(tagger):
    return tagger.extend(EDITS, update="heads")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "desk.db")


@pytest.fixture
def client(edited, store, tmp_path):
    edited.save(tmp_path / "edited")
    with serving(tmp_path / "edited", store=store) as client:
        yield client


def document(row):
    return Document(row["text"], id=row["id"], lang="en")


def answer(store, rows):
    add_answers(store, [Answer(document(row), {"en": row["labels"]}, "feedback", "m") for row in rows])


def next_story(client):
    return client.post("/review/next", json={"editor": "a"}).json()


def support(model, source):
    (result,) = model.evaluate(source)["results"]
    return {label: scores["support"] for label, scores in result["per_label"].items() if scores["support"]}


def on_sport_and_health(count, seed):
    words = " ".join(CLUES[0, 4, :6])
    return [row | {"text": f"{row['text']} {words}"} for row in articles(count, seed, subjects=[2])]


@pytest.mark.parametrize("kind", ["store", "sheet"])
def test_to_name_a_subject_takes_no_other_tag_from_its_stories(tagger, store, kind, caplog):
    subject, others = on_sport_and_health(40, 1), articles(60, 5, tags=True)
    others = [row for row in others if row["labels"]]
    if kind == "store":
        about = {"name": "health", "words": []}
        queue.enqueue(
            store, [queue.Entry(document(row), "subject", {"en": []}, "m", about) for row in subject]
        )
        queue.submit(store, "r", {digest(document(row)): {"en": ["health"]} for row in subject}, "m")
        answer(store, others)
        source = store.path
    else:
        cells = [(row, "1. health", "health") for row in subject]
        cells += [(row, "", "; ".join(row["labels"])) for row in others]
        source = [
            {"text": row["text"], "lang": "en", "mhan_subject": name, "mhan_correct": correct}
            for row, name, correct in cells
        ]
    taught = tagger.extend(source, update="heads", replay=OLD)
    given = [set(prediction.labels) for prediction in taught.predict(on_sport_and_health(40, 7))]
    assert sum("health" in labels for labels in given) > 32
    assert sum("sport" in labels for labels in given) > 20
    assert support(tagger, source) == support(tagger, others)
    assert caplog.text.count("as a new label") == (kind == "sheet")


def test_a_rejection_is_scored_as_no_label_of_the_model(tagger, store, run_cli):
    first, second = articles(2, 1)
    answer(store, [first | {"labels": {"not": ["arts", "sport"]}}, second | {"labels": ["money"]}])
    assert support(tagger, store.path) == {"(none)": 1, "money": 1}
    assert "not arts" not in run_cli("check", store.path).out
    sheet = [{"text": first["text"], "mhan_correct": "SPORT; not arts; new: Floods", "lang": "en"}]
    assert support(tagger, sheet) == {"sport": 1, "Floods": 1}


def test_a_spot_check_follows_the_edits_of_its_labels(client, store):
    (row,) = articles(1, 1)
    queue.enqueue(store, [queue.Entry(document(row), "spot_check", {"en": ["arts", "money", "state"]}, "m")])
    story = next_story(client)["story"]
    ticked = {choice["label"]: choice["ticked"] for choice in story["sets"][0]["choices"]}
    assert ticked == {"culture": True, "sport": True}
    queue.submit(store, "r", {story["key"]: {"en": ["culture"]}}, "m")
    assert next_story(client)["precision"] == [{"model": "m", "label_set": "en", "right": 1, "labels": 2}]


def test_the_page_offers_no_former_name_as_a_label(client, store):
    def search(typed):
        body = {"typed": typed, "label_sets": ["en"], "lang": "en"}
        (reply,) = client.post("/review/search", json=body).json()
        return [match["label"] for match in reply["found"]], reply["is_new"], reply["is_retired"]

    first, second = articles(2, 1)
    answer(store, [first | {"labels": ["arts", "state"]}])
    assert search("arts") == (["culture"], False, False)
    assert search("State") == ([], False, True)
    queue.enqueue(store, [queue.Entry(document(second), "subject", {"en": []}, "m", {"name": "Arts"})])
    assert [choice["label"] for choice in next_story(client)["story"]["sets"][0]["choices"]] == ["culture"]


def test_a_label_that_an_editor_made_is_offered_for_the_next_stories(client, store):
    *answered, waiting = articles(6, 1)
    labels = ["one", "two", "three", "four", "state"]
    answer(store, [row | {"labels": [label]} for row, label in zip(answered, labels, strict=True)])
    queue.enqueue(store, [queue.Entry(document(waiting), "doubt", {"en": []}, "m")])
    choices = next_story(client)["story"]["sets"][0]["choices"]
    assert {each["label"]: each["ticked"] for each in choices[2:]} == dict.fromkeys(labels[1:4], False)


def test_a_retired_label_that_editors_give_is_named_and_can_come_back(tagger, store, caplog):
    answer(store, rows := articles(12, 1, subjects=[2, 3]))
    count, retire = sum(row["labels"] == ["state"] for row in rows), {"labels": {"exclude": ["state"]}}
    restore = {"labels": {"rename": {"state": "state"}}}
    retired = tagger.extend(retire, update="heads")
    assert retired.extend(restore, update="heads").predict(rows) == tagger.predict(rows)
    assert "state" not in retired.extend(store.path, update="heads").label_sets["en"]
    assert f"dropped from the new documents: state ({count})" in caplog.text
    retired_with_documents = tagger.extend(retire | {"train": store.path}, update="heads")
    assert support(retired_with_documents.extend(restore, update="heads"), store.path)["state"] == count


def test_no_answer_keeps_extend_from_learning_the_rest_of_the_store(store, caplog):
    """The model's "money" is the files' "arts", so a second renaming would change an answer."""
    rename = {"arts": "money", "money": "economy"}
    sections = quick(articles(30, 0), training__max_epochs=1, labels__rename=rename)
    given = [["state", "sport"], ["(none)"], ["money"]]
    answer(store, [row | {"labels": labels} for row, labels in zip(articles(3, 1), given, strict=True)])
    models = sections, sections.extend(store.path, update="heads")
    before, after = (model._stored.spec.label_sets["en"] for model in models)
    gains = {label: after.counts[at] - before.counts[at] for label, at in after.columns.items()}
    assert gains == {"economy": 0, "money": 1, "sport": 0, "state": 0}
    assert f'1 skipped (several labels, where "en" takes one), the first at {store.path}:1' in caplog.text
    assert support(sections, store.path)["money"] == 1


@pytest.mark.parametrize("written", ['{"en": "sport"}', '["sport"]', "sport"])
def test_an_answer_that_was_edited_badly_is_named(tagger, store, written):
    answer(store, articles(2, 1))
    with store.writing() as database:
        database.execute("UPDATE answers SET label_sets = ? WHERE number = 2", [written])
    with pytest.raises(MhanError, match='row 2 of "answers" is damaged'):
        tagger.evaluate(store.path)
