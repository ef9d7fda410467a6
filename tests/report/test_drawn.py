import io
import re
from dataclasses import replace

import pytest
from helpers import sample
from rich.console import Console

from mhan.report import top_words as tallying
from mhan.report.drawn import Explanation, Explanations
from mhan.report.shading import attention_layer, direction, evidence_layers
from mhan.runtime.results import Evidence, Sentence, Word

TEXT = "Goal <b>. Tax [/b]\x1b[2J. Never read."
EXPLANATION = Explanation(
    "a1", "en", "en", "supervised", ["sport"], {"sport": 0.8, "<money>": 0.2},
    text=TEXT,
    sentences=[
        Sentence(0, 9, 0.64, [Word(0, 4, 0.5), Word(5, 8, 0.5)]),
        Sentence(10, 23, 0.36, [Word(10, 13, 1.0)]),
    ],
    evidence={"sport": [Evidence(0, 4, 2.0), Evidence(5, 8, 0.1), Evidence(10, 13, -1.0)]},
)  # fmt: skip


def shades(layer):
    return {piece.text: piece.shade for row in layer.rows for piece in row.pieces if piece.shade}


def drawn(renderable, **options):
    console = Console(file=io.StringIO(), width=60, **options)
    console.print(renderable)
    return console.file.getvalue()


def test_attention_is_scaled_by_the_root_of_its_sentence():
    layer = attention_layer(EXPLANATION)
    assert shades(layer) == pytest.approx({"Goal": 0.4 / 0.6, "<b>": 0.4 / 0.6, "Tax": 1})
    assert [row.value for row in layer.rows] == [0.64, 0.36, None]


def test_evidence_keeps_its_sign_and_sums_by_sentence():
    (layer,) = evidence_layers(EXPLANATION)
    assert shades(layer) == {"Goal": 1, "Tax": -0.5}
    assert [row.value for row in layer.rows] == [2.1, -1, 0]


def test_every_layer_holds_the_whole_text_once(model):
    odd = ["“Quote.” 😀 ﬁn\n\n— next", "a" * 700 + " b", "1.2.3." * 200, "队赢了。" * 3 + "球" * 300]
    rows = [sample(lang, "test")[0] for lang in ("es", "ar", "zh")] + [
        {"text": text, "lang": "en"} for text in odd
    ]
    for explanation in model.explain(rows):
        for layer in (attention_layer(explanation), *evidence_layers(explanation)):
            joined = "".join(piece.text for row in layer.rows for piece in row.pieces)
            assert "".join(joined.split()) == "".join(explanation.text.split())


def test_most_letters_set_the_direction():
    assert (direction("BBC: فاز الفريق"), direction("فاز is the word for won")) == ("rtl", "ltr")


def test_a_notebook_gets_escaped_text_inline_shades_and_no_script():
    html = EXPLANATION._repr_html_()
    assert "&lt;money&gt;" in html and "<money>" not in html and "<script" not in html
    assert re.search(r'style="background-color:[^"]+"[^>]*>Goal<', html)


def test_a_long_list_draws_its_start_and_any_slice():
    many = Explanations([EXPLANATION] * 23)
    assert many._repr_html_().count("<article") == 20 and "3 more" in many._repr_html_()
    assert many[20:]._repr_html_().count("<article") == 3


def test_repr_is_short():
    assert (
        repr(EXPLANATION)
        == "<mhan.Explanation lang='en' labels=['sport'] strongest={'sport': ['Goal', '<b>']}>"
    )
    assert repr(replace(EXPLANATION, error="empty")) == "<mhan.Explanation error='empty'>"


def test_without_colour_the_words_are_listed():
    text = drawn(Explanations([EXPLANATION]))
    assert "36%  Tax [/b]\\x1b[2J." in text and "\x1b" not in text
    assert "for  Goal +2.00" in text and "against  Tax −1.00" in text


def test_the_terminal_adds_up_to_the_probability_and_ticks_nothing_unchecked():
    text = " ".join(drawn(EXPLANATION).split())
    # The log-odds of 80% are ln 4.
    assert "+1.10 from the words and +0.29 from no word make +1.39, a probability of 80%" in text
    assert "The model gives sport." in text and "✓" not in text
    assert "make ≥+14.51" in " ".join(drawn(replace(EXPLANATION, scores={"sport": 1.0})).split())


def test_with_colour_the_words_are_shaded():
    text = drawn(EXPLANATION, force_terminal=True, color_system="truecolor", no_color=False)
    assert re.search(r"48;2;[\d;]+mGoal", text) and "\x1b[2J" not in text


def test_top_words_are_means_over_documents_whatever_their_case():
    other = replace(
        EXPLANATION, text="GOAL win", evidence={"sport": [Evidence(0, 4, 1), Evidence(5, 8, 0.5)]}
    )
    english, german = sorted(
        tallying.top_words([EXPLANATION, other, replace(other, lang="de")], 2),
        key=lambda entry: -entry["documents"],
    )
    assert english["words"] == [
        {"word": "goal", "score": 1.5, "documents": 2},
        {"word": "win", "score": 0.25, "documents": 1},
    ]
    assert (german["lang"], german["documents"]) == ("de", 1)


def test_top_words_forget_weak_words_to_bound_memory(monkeypatch):
    monkeypatch.setattr(tallying, "KEPT_WORDS", 10)
    evidence = {"sport": [Evidence(0, 4, 1), Evidence(5, 8, 0.1)]}
    stream = (replace(EXPLANATION, text=f"goal {number}", evidence=evidence) for number in range(100, 200))
    (entry,) = tallying.top_words(stream, 100)
    assert entry["words"][0] == {"word": "goal", "score": 1, "documents": 100}
    assert len(entry["words"]) <= 10
