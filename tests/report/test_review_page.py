"""The review page, in headless Chromium."""

import pytest
from helpers import sample
from playwright.sync_api import expect
from running import serving

from mhan.data.document import Document, ReadOptions
from mhan.io.reader import read_files
from mhan.io.store import Store, queue

MARKUP = "<img src=x onerror=document.title=1 😀 The team won & the coach smiled."


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "desk.db")


@pytest.fixture
def address(model_folder, store):
    with serving(model_folder, "sesame", store=store) as client:
        yield f"http://127.0.0.1:{client.base_url.port}/review"


def enqueue(store, rows, label_sets=("en",), reason="doubt", subject=None):
    documents = [Document(row["text"], id=row["id"], lang=row["lang"]) for row in rows]
    queue.enqueue(
        store, [queue.Entry(item, reason, dict.fromkeys(label_sets, ()), "m", subject) for item in documents]
    )


def open_page(page, address):
    page.goto(address)
    page.get_by_label("Token").fill("sesame")
    page.keyboard.press("Enter")


def press(page, key, then_shows):
    expect(page.locator("#save")).to_be_enabled()
    page.keyboard.press(key)
    expect(page.locator("main")).to_contain_text(then_shows)


def name_label(page, typed):
    expect(page.locator("#save")).to_be_enabled()
    page.keyboard.press("/")
    page.keyboard.insert_text(typed)
    page.keyboard.press("Enter")
    expect(page.get_by_role("combobox")).to_have_value("")


def answers(store):
    return {item.id: item.label_sets for item in read_files([store.path], ReadOptions(need_labels=True))}


def test_an_editor_works_through_a_queue_from_the_keyboard(page, address, store, model):
    first, arabic = sample("en", "test")[0], sample("ar", "test")[0]
    enqueue(store, [first, {"id": "markup", "lang": "en", "text": MARKUP}])
    enqueue(store, [arabic], ("ar", "en"))
    open_page(page, address)
    expect(page.locator("mark").first).to_be_visible()
    press(page, "Enter", MARKUP)
    suggested = model.predict([first])[0].labels
    assert answers(store) == {first["id"]: {"en": tuple(suggested)}}
    press(page, "u", first["text"])
    for digit in range(len(suggested)):
        page.keyboard.press(str(digit + 1))
    press(page, "Enter", MARKUP)
    assert answers(store) == {first["id"]: {"en": tuple(f"not {label}" for label in suggested)}}

    name_label(page, "<b>Floods</b>")
    page.reload()
    expect(page.get_by_label("<b>Floods</b>")).to_be_checked()
    press(page, "s", arabic["text"][:20])
    assert page.locator("#desk").get_attribute("dir") == "rtl" and page.locator("fieldset").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    press(page, "u", MARKUP)

    page.route("**/review/*", lambda route: route.abort())
    press(page, "Enter", "kept on this device")
    page.reload()
    page.unroute("**/review/*")
    expect(page.locator("#text")).to_contain_text(arabic["text"][:20])
    assert "<b>Floods</b>" in answers(store)["markup"]["en"]
    press(page, "u", MARKUP)
    assert list(answers(store)) == [first["id"]]
    press(page, "Enter", arabic["text"][:20])

    name_label(page, "flood")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("2")
    chosen = page.locator("fieldset").first.locator("label").nth(1).get_attribute("title")
    page.keyboard.press("Enter")
    expect(page.locator("header")).to_contain_text("0 waiting · 3 answered")
    last = answers(store)[arabic["id"]]
    assert "<b>Floods</b>" in last["en"] and chosen in last["ar"]
    assert page.locator("img").count() == 0
    assert [complaint for complaint in page.complaints if "Failed to load" not in complaint] == []


def test_one_answer_names_a_subject(page, address, store):
    rows = sample("en", "test")[:3]
    enqueue(store, rows, reason="subject", subject={"name": "river flood", "words": ["river", "flood"]})
    open_page(page, address)
    expect(page.locator("#text")).to_contain_text("Stories: 3")
    page.locator("#text input").nth(1).uncheck()
    press(page, "Enter", "Choose a label first")
    page.keyboard.press("Escape")
    name_label(page, "Floods")
    press(page, "Enter", "Nothing waits")
    assert answers(store) == {row["id"]: {"en": ("Floods",)} for row in rows[::2]}


def test_a_subject_that_needs_no_label_leaves_the_queue(page, address, store):
    enqueue(
        store, sample("en", "test")[:3], reason="subject", subject={"name": "Monday", "words": ["Monday"]}
    )
    arabic = "BBC: " + sample("ar", "test")[0]["text"]
    enqueue(
        store, [{"id": "1", "lang": "ar", "text": f"\n\n   \n\n{arabic}\n\n     \n\n\n\nالنهاية"}], ["ar"]
    )
    open_page(page, address)
    press(page, "d", "BBC")
    assert queue.count_stories(store) == {"waiting": 1, "answered": 3}
    assert page.locator("#desk").get_attribute("dir") == "rtl"
    assert page.locator("#text").inner_text() == f"{arabic}\n\nالنهاية"
    assert len(queue.stored_digests(store)) == 1
    enqueue(store, sample("en", "test")[:1])
    assert queue.count_stories(store) == {"waiting": 2, "answered": 2}
