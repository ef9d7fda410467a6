import pytest

from mhan.data.checks import Checker
from mhan.data.copies import fingerprint
from mhan.data.document import Document

FRENCH = "Le conseil municipal votera le nouveau budget de la ville la semaine prochaine."


def check(*extra):
    """The findings for a sound corpus and some more (split, lang, fields), by kind."""
    checker = Checker()
    sound = [("train", "en", {"labels": ("ab"[number % 2],)}) for number in range(10)]
    for number, (split, lang, fields) in enumerate([*sound, *extra], 1):
        defaults = {"text": f"Story {number}", "labels": ("a",), "place": f"news.csv:{number}"}
        checker.add(Document(**{**defaults, **fields}), split, lang)
    return {finding.kind: finding for finding in checker.findings()}


def test_a_sound_corpus_has_no_findings():
    assert check(("test", "en", {}), ("unlabelled", "de", {"labels": (), "text": "Story 1"})) == {}
    assert Checker().findings() == []


@pytest.mark.parametrize(
    ("split", "fields", "kind", "serious", "words"),
    [
        *[("train", {"text": text}, "empty", True, "news.csv:11") for text in ("", " \u200b", "<p></p>")],
        ("train", {"labels": ()}, "unlabelled", True, "news.csv:11"),
        ("train", {"error": "ragged"}, "unreadable", True, "news.csv:11"),
        ("train", {"text": "CafÃ©"}, "garbled", True, "news.csv:11"),
        ("train", {"labels": ("c",)}, "rare_labels", False, '"c" (1)'),
        (
            "test",
            {"labels": ("c",)},
            "unseen_labels",
            True,
            'in test but not in train will count as missed: "c"',
        ),
        ("test", {"text": "STORY  1!"}, "leak", True, "news.csv:11 = news.csv:1."),
        ("train", {"text": "Story 1"}, "duplicates", False, "news.csv:11 = news.csv:1."),
        ("train", {"text": "Story 2"}, "conflicting_labels", True, "news.csv:11 = news.csv:2."),
        ("train", {"text": FRENCH, "lang": "en"}, "wrong_language", True, "news.csv:11 (fr)"),
    ],
)
def test_one_bad_document(split, fields, kind, serious, words):
    finding = check((split, "en", fields))[kind]
    assert finding.serious is serious
    assert words in finding.message


@pytest.mark.parametrize(
    ("names", "serious"),
    [
        (("Sport", "sport"), True),
        (("Économie", "economie"), True),
        (("Arts & culture", "arts-and-culture"), True),
        (("سياسي", "سیاسی"), True),
        (("Sport", "Sports"), False),
        (("Politics", "Politcs"), False),
        (("C", "C++", "C#"), None),
        (("Iran", "Iraq"), None),
        (("Beans", "Bears", "Chefs", "Chess", "Bands", "Brands", "Trial", "Trail"), None),
        (("Macroeconomics", "Microeconomics", "Painting", "Printing", "Symmetry", "Asymmetry"), None),
        (("1.1", "11", "topic 1", "topic 2"), None),
    ],
)
def test_label_spellings(names, serious):
    finding = check(("train", "en", {"labels": names})).get("label_spelling")
    assert (finding and finding.serious) is serious


def test_translations_across_splits_show_by_their_id():
    found = check(("train", "en", {"id": "w1"}), ("test", "de", {"id": "w1"}), ("train", "en", {"id": "w1"}))
    assert found["id_leak"].serious and "news.csv:12 = news.csv:11" in found["id_leak"].message
    assert "news.csv:13 = news.csv:11" in found["repeated_ids"].message


def test_rows_numbered_afresh_in_each_file_are_no_serious_leak():
    rows = [
        (split, "en", {"id": str(n), "labels": (label,)})
        for split, label in (("train", "a"), ("test", "b"))
        for n in range(3)
    ]
    assert not check(*rows)["id_leak"].serious


def test_languages_with_the_same_labels_could_share():
    found = check(("train", "de", {"labels": ("a", "b")}), ("train", "fr", {"labels": ("x",)}))
    assert found["shared_labels"].message.startswith("en, de use")
    assert found["one_label"].message.startswith("fr:")


def test_a_language_the_detector_lacks_is_not_doubted():
    assert "wrong_language" not in check(("test", "bm", {"text": FRENCH, "lang": "bm"}))


def test_fingerprints_ignore_form_but_not_words():
    def of(text, title=""):
        return fingerprint(Document(text, title))

    assert of("Café “Été”, 5") == of('CAFE\u0301\n"été" 5', "Another headline") != of("Café été 6")
    assert of("Plain 'text'") == of("plain ‘text’") == of("", "plain text")
    assert of("мир") != of("миф")


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        *[
            ([name], "label_syntax")
            for name in ("['a'", "b]", '{"x": "a"}', "c('a')", "<urn:a>", "NULL", "nan")
        ],
        *[([name], "joined_labels") for name in ("a b", "a/b", "a + b", "b, a")],
        *[
            ([name], None)
            for name in ("Men's", "Bank (finance)", "Java <language>", "C++", "TV/Radio", "None")
        ],
        (["a b", "a c", "a d"], None),
        (["a news", "b news"], "joined_labels"),
        (["a+x", "b+x", "a+x+y", "b+y"], "joined_labels"),
        (["a/golf", "a/tennis", "b/opera"], None),
    ],
)
def test_labels_that_look_misread_are_serious(names, kind):
    found = check(*(("train", "en", {"labels": (name,)}) for name in names))
    assert [each for each in ("label_syntax", "joined_labels") if each in found and found[each].serious] == [
        kind
    ] * bool(kind)


def test_a_label_on_every_document_is_serious_in_any_set():
    checker = Checker()
    for number in range(10):
        sets = {"section": ("ab"[number % 2],), "tags": ("0", "xy"[number % 2])}
        checker.add(Document(f"Story {number}", labels=sets["section"], label_sets=sets), "train", "en")
    (finding,) = checker.findings()
    assert (finding.kind, finding.serious) == ("label_everywhere", True)
    assert finding.message.startswith('tags, every document has "0"')


def test_no_label_may_be_an_answer():
    checker = Checker(empty_is_negative=True)
    for number in range(10):
        checker.add(Document(f"Story {number}", labels=("a",) * (number % 2)), "train", "en")
    assert checker.findings() == []
