"""The languages that training finds in a corpus and that prediction gives a document."""

import pytest
from helpers import all_scores, quick, sample, write_jsonl
from numpy.testing import assert_allclose

from mhan.data.document import Document
from mhan.data.stray_languages import with_languages

SERBIAN = [
    "Vlada je usvojila novi budžet.",
    "Cene goriva ponovo rastu od ponedeljka.",
    "Rukometaši putuju na svetsko prvenstvo.",
    "Banka je snizila kamate na stambene kredite.",
    "Trener nije zadovoljan igrom svoje ekipe.",
    "Radnici traže veće plate i kraće radno vreme.",
    "Utakmica je odložena zbog jakog snega.",
    "Izvoz voća porastao je za deset odsto.",
]
NORWEGIAN = {
    "sport": "Keeperen reddet to straffer, og klubben rykker opp til neste år.",
    "penger": "Banken setter ned renten på boliglån etter nyttår.",
}
ADDRESS = "https://www.example.org/sport/football/match-goal-team-coach"


def languages_of(documents, named=()):
    return [lang for _, _, lang in with_languages([("train", document) for document in documents], named)]


@pytest.mark.parametrize("sentences", [1, 2, 4])
def test_serbian_is_one_language(sentences):
    texts = [" ".join((SERBIAN * 2)[start : start + sentences]) for start in range(len(SERBIAN))] * 9
    found = set(languages_of(Document(text, labels=(text[0],)) for text in texts))
    assert len(found) == 1 and found <= {"sr", "hr", "bs"}


def test_undeclared_documents_join_the_declared_form_of_their_language():
    documents = [Document(text) for text in SERBIAN * 9] + [Document(SERBIAN[0], lang="sr")]
    assert set(languages_of(documents)) == {"sr"}


def test_neighbouring_languages_stay_apart():
    spanish = [Document(row["text"]) for row in sample("es")[:30]]
    portuguese = Document("O governo não vai aumentar os impostos, disse ontem a ministra das finanças.")
    found = languages_of([*spanish, *[portuguese] * 10])
    assert (found.count("es"), found.count("pt")) == (30, 10)


@pytest.mark.parametrize(
    ("codes", "named", "found"),
    [
        ("no no nb", "", "no"),
        ("nb", "no", "no"),
        ("no nb", "no nb", "nb no"),
        ("nb nn", "", "nb nn"),
        ("sr hr", "", "hr sr"),
    ],
)
def test_two_codes_for_one_language_train_as_one_unless_a_config_names_both(codes, named, found):
    documents = [Document("tekst", lang=code) for code in codes.split()]
    assert sorted(set(languages_of(documents, named.split()))) == found.split()


def test_a_model_serves_every_code_of_its_language(tmp_path):
    rows = [
        {"lang": "no", "text": f"{text} {number}", "labels": [label]}
        for label, text in NORWEGIAN.items()
        for number in range(6)
    ]
    model = quick(write_jsonl(tmp_path / "train.jsonl", rows))
    documents = [{"lang": code, "text": NORWEGIAN["sport"]} for code in ("no", "nb-NO", "nob", "nn", None)]
    assert [prediction.lang for prediction in model.predict(documents)] == ["no"] * len(documents)
    first, *others = all_scores(model, documents)
    assert others == [pytest.approx(first, abs=1e-6)] * len(others)


def test_an_address_changes_no_score(model):
    title, text = "Bank cuts rates", "Shares rose on Monday. Investors expect more."
    plain, linked = all_scores(
        model, [{"title": title, "text": text}, {"title": f"{title} {ADDRESS}", "text": f"{ADDRESS} {text}"}]
    )
    assert linked == pytest.approx(plain, abs=1e-6)
    (bare,) = model.predict([ADDRESS])
    assert bare.error == "the document holds only a web address"


def test_an_explanation_shows_an_address_and_counts_no_word_of_it(model):
    text = f"Shares rose {ADDRESS} on Monday."
    (explanation,) = model.explain([{"title": ADDRESS, "text": text}])
    assert explanation.text == f"{ADDRESS}\n{text}"
    words = [explanation.text[word.start : word.end] for line in explanation.sentences for word in line.words]
    assert words == ["Shares", "rose", "on", "Monday"]


def test_an_address_teaches_nothing(tmp_path):
    rows = sample("en")[::3]
    linked = [row | {"text": f"{row['text']} {ADDRESS}/{row['labels'][0]}"} for row in rows]
    plain_model, linked_model = (
        quick(write_jsonl(tmp_path / f"{name}.jsonl", documents))
        for name, documents in (("plain", rows), ("linked", linked))
    )
    texts = ["The team won the match.", "A new chip for football"]
    assert_allclose(all_scores(linked_model, texts), all_scores(plain_model, texts), atol=1e-4)
