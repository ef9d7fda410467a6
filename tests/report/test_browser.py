"""The pages, in headless Chromium at the width of a phone."""

import math
import re

import pytest
from helpers import SAMPLE, quick, sample, write_jsonl
from made_up import articles
from playwright.sync_api import expect

# The readers take this for plain text, and a browser would not.
MARKUP = "<img src=x onerror=document.title=1> The team won & the <b>coach smiled."


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_explanation_page(page, run_cli, model_folder, tmp_path):
    arabic = sample("ar", "test")[0] | {"title": "BBC"}
    rows = [{"text": f"{MARKUP} {'x' * 100}", "lang": "en"}, arabic, sample("zh", "test")[0], {"text": ""}]
    path = tmp_path / "page.html"
    assert run_cli("explain", model_folder, write_jsonl(tmp_path / "a.jsonl", rows), "--html", path).code == 0
    page.goto(path.as_uri())
    english, arabic, chinese, empty = page.locator(".mhan-card").all()

    shown = english.locator(".mhan-layer:visible")
    expect(shown).to_contain_text(MARKUP)
    assert page.locator("img, script").count() == 0
    second = english.locator(".mhan-tab").nth(1)
    second.click()
    expect(shown.locator(".mhan-key")).to_contain_text(f"against {second.locator('bdi').inner_text()}")
    english.get_by_label("Attention").check()
    expect(shown).to_contain_text("Attention: where")
    expect(arabic.locator(".mhan-layer:visible")).to_contain_text("Evidence")

    margin, sentence = (
        arabic.locator(f".mhan-{part}").first.bounding_box() for part in ("margin", "sentence")
    )
    assert margin["x"] > sentence["x"]
    expect(chinese.locator(".mhan-text").first).to_have_attribute("lang", "zh")
    expect(empty).to_contain_text("Not classified: the document is empty")

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    assert fits(page)
    assert (page.fetched, page.complaints) == ([path.as_uri()], [])


def test_the_evaluation_page(page, run_cli, model_folder, tmp_path):
    path = tmp_path / "report.html"
    files = [SAMPLE / f"{lang}.test.jsonl" for lang in ("es", "ar")]
    assert run_cli("evaluate", model_folder, *files, "--html", path).code == 0
    page.goto(path.as_uri())
    expect(page.locator("#scores tbody th")).to_have_text(["es", "ar"])
    expect(page.locator("svg.chart:visible")).to_have_count(4)
    assert fits(page)
    assert (page.fetched, page.complaints) == ([path.as_uri()], [])


def test_a_notebook_keeps_its_own_look(page, model):
    host = "<p><span><b>a</b><i>b</i><small>c</small></span></p><form><label><input></label></form>"
    looks = """[...document.querySelectorAll("html, body, #host *")].map((node) => getComputedStyle(node))
        .map((css) => [css.color, css.background, css.font, css.margin, css.display, css.opacity])"""
    page.set_content(f'<div id="host">{host}</div>')
    before = page.evaluate(looks)
    page.set_content(
        f'<div id="host">{host}</div>' + 2 * model.explain(sample("en", "test")[0])._repr_html_()
    )
    assert page.evaluate(looks) == before
    expect(page.locator(".mhan-layer:visible")).to_have_count(2)


def test_a_sanitised_notebook_cell_shows_every_layer(page, model):
    html = model.explain(sample("en", "test")[0])._repr_html_()
    page.set_content(re.sub(r"(?s)<style>.*?</style>|</?form[^>]*>|<input[^>]*>", "", html) + html)
    expect(page.locator(".mhan-card").first.locator(".mhan-layer:visible")).to_have_count(2)


@pytest.fixture
def show(page, run_cli, model_folder, tmp_path):
    def show(command, rows, *flags, model=model_folder):
        file, path = write_jsonl(tmp_path / "rows.jsonl", rows), tmp_path / "page.html"
        run = run_cli(command, model, file, "--html", path, *flags)
        assert run.code == 0, run.err
        page.goto(path.as_uri())
        return page

    return show


GOAL = {"text": "The team won the match with a late goal.", "lang": "en"}


def test_true_labels_are_shown_and_only_right_predictions_ticked(show):
    rows = [GOAL | {"labels": [label]} for label in ("sport", "technology")]
    page = show("explain", [*rows, sample("de", "test")[0]], "--label-set", "en")
    right, wrong, foreign = page.locator(".mhan-card").all()
    expect(right.locator(".mhan-tab").first).to_contain_text("✓ sport")
    expect(wrong).to_contain_text("Labelled technology in the file.")
    expect(wrong.locator(".mhan-tab").first).to_contain_text("✗ sport")
    expect(wrong).not_to_contain_text("✓")
    expect(foreign).to_contain_text("which this label set lacks")
    expect(foreign).not_to_contain_text(re.compile("[✓✗]"))


def test_thirty_articles_are_an_index_in_which_each_opens(show):
    rows = sample("en")[:30]
    page = show("explain", rows)
    page.set_viewport_size({"width": 1000, "height": 800})
    assert page.evaluate("document.documentElement.scrollHeight") < 2500
    last = page.locator("details").last
    expect(last.locator("summary")).to_contain_text(rows[-1]["title"])
    expect(last.locator(".mhan-card")).to_be_hidden()
    last.locator("summary").click()
    expect(last.locator(".mhan-layer:visible")).to_contain_text(rows[-1]["text"][:20])


def colours(locator, style):
    """Red, green, blue and opacity for each element, all from 0 to 1."""
    found = []
    for text in locator.evaluate_all(f"(nodes) => nodes.map((node) => getComputedStyle(node).{style})"):
        *channels, alpha = [*map(float, re.findall(r"[\d.]+", text)), 1][:4]
        found.append((*(value if "srgb" in text else value / 255 for value in channels), alpha))
    return found


def over(top, bottom):
    return (
        *(top[3] * value + (1 - top[3]) * under for value, under in zip(top[:3], bottom, strict=False)),
        1,
    )


def contrast(*pair):
    """As WCAG 2 defines it."""
    linear = [
        [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in each]
        for each in pair
    ]
    dark, light = sorted(0.2126 * red + 0.7152 * green + 0.0722 * blue for red, green, blue, _ in linear)
    return (light + 0.05) / (dark + 0.05)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_weak_words_against_look_weak_and_the_key_is_legible(show, scheme):
    page = show("explain", sample("en", "test")[:1])
    page.emulate_media(color_scheme=scheme)
    against = page.locator(".mhan-text .mhan-against")
    shades, lines = (colours(against, style) for style in ("backgroundColor", "borderBottomColor"))
    assert min(shade[3] for shade in shades) < 0.15
    assert all(line[3] < 2 * shade[3] for line, shade in zip(lines, shades, strict=True))
    (card,), key = colours(page.locator(".mhan-card"), "backgroundColor"), page.locator(".mhan-key span")
    for ink, shade in zip(colours(key, "color"), colours(key, "backgroundColor"), strict=True):
        assert contrast(over(ink, ground := over(shade, card)), ground) >= 4.5


def test_chinese_column_headings_stand_upright(show):
    labels = ["体育", "财经", "科技", "教育", "旅游", "军事"]
    page = show("evaluate", [GOAL | {"labels": [label]} for label in labels])
    heading = page.locator(".confusion.many thead bdi", has_text="体育")
    turned = "(node) => ['rotate', 'transform', 'writingMode'].map((key) => getComputedStyle(node)[key])"
    assert heading.evaluate(turned) == ["none", "none", "vertical-rl"]


def test_a_threshold_that_nothing_passes_is_no_success(show):
    page = show("evaluate", [GOAL | {"labels": ["sport"]}] * 2, "--threshold", 1)
    expect(page.locator(".figures")).to_contain_text("2of 2 documents got no label")
    expect(page.locator("main")).not_to_contain_text(re.compile("wrong label|could have been"))


def test_the_report_names_what_it_left_out_its_weakest_label_and_excerpts_of_mistakes(show):
    long = GOAL | {"text": " ".join([GOAL["text"]] * 40), "labels": ["technology"]}
    page = show(
        "evaluate",
        [
            long,
            GOAL | {"labels": ["sport"]},
            *[GOAL | {"lang": "it", "labels": ["sport"]}] * 3,
            GOAL | {"labels": []},
        ],
    )
    italian, unlabelled = page.locator(".unscored tbody tr").all()
    expect(italian).to_contain_text(re.compile(r"^it.*no embeddings.*3$"))
    expect(unlabelled).to_contain_text("it has no label")
    expect(page.locator(".labels tr:has(.weakest) bdi")).to_have_text("technology")
    expect(page.locator(".mhan-layer:visible .mhan-row")).to_have_count(3)
    expect(page.locator(".mhan-layer:visible")).to_contain_text("From 37 weaker sentences, not shown")
    assert_adds_up(page.locator(".mhan-layer:visible"))
    assert fits(page)


def assert_adds_up(layer):
    """Check that the figures in the margin sum to the last, and return that."""
    texts = layer.locator(".mhan-margin").all_inner_texts()
    *parts, total = (float(text.replace("−", "-").lstrip("≤≥")) for text in texts)
    assert sum(parts) == pytest.approx(total, abs=0.005 * len(texts))
    return total


@pytest.mark.parametrize("lang", ["en", "es", "ar", "zh"])
def test_the_figures_add_up_to_the_log_odds_of_what_predict_says(show, model, lang):
    row = sample(lang, "test")[0]
    page = show("explain", [row])
    scores = model.predict([row])[0].scores
    for tab, probability in zip(page.locator(".mhan-tab").all(), scores.values(), strict=False):
        tab.click()
        total = assert_adds_up(page.locator(".mhan-layer:visible"))
        assert total == pytest.approx(math.log(probability / (1 - probability)), abs=0.006)
    sentence, rest = (page.locator(f".mhan-{row}:visible .mhan-margin").first for row in ("row", "rest"))
    assert sentence.bounding_box()["x"] == rest.bounding_box()["x"]


def test_the_index_hides_no_wrong_tag_and_counts_the_wrong_documents(show, model):
    row = sample("es", "test")[0]
    tags = list(model.predict([row])[0].scores)
    rows = [row | {"labels": labels} for labels in (tags, tags[:2], [*tags, "nuevo"], tags, [])]
    page = show("explain", [*rows, {"text": ""}], "--threshold", 0)
    right, wrong, missed, _, unlabelled, _ = page.locator("summary").all()
    expect(right).not_to_contain_text(re.compile("✗|missed"))
    for tag in tags[2:]:
        expect(wrong).to_contain_text(f"✗ {tag}")
    expect(missed).to_contain_text("missed nuevo unknown to the model")
    expect(page.locator("details").nth(4)).not_to_contain_text(re.compile("[✓✗]"))
    expect(unlabelled).to_contain_text(tags[0])

    tally = page.locator("#tally")
    expect(tally).to_have_text(
        "2 wrong of 4 labelled documents. 1 more document had no label to check. "
        "1 document could not be classified."
    )
    expect(tally).to_be_in_viewport()
    expect(page.get_by_label("Legend")).to_contain_text("✗ given, but not in the file")
    assert fits(page)
    page.get_by_label("Show only").check()
    expect(page.locator("summary:visible .number")).to_have_text(["2", "3"])


def test_a_file_without_labels_gets_no_marks(show):
    page = show("explain", [GOAL])
    expect(page.locator("#tally")).to_have_text("1 document, with no label to check.")
    expect(page.locator(".mhan-set")).to_have_text("The model gives sport.")
    expect(page.locator("main")).not_to_contain_text(re.compile("[✓✗]"))


def test_a_missed_tag_outside_the_best_has_a_marked_switch_that_is_open(show, model):
    row = sample("es", "test")[0]
    prediction = model.predict([row], top_k=99)[0]
    *_, last = prediction.scores
    for command, *flags in (["explain", "--top-k", 1], ["evaluate"]):
        page = show(command, [row | {"labels": [*prediction.labels, last]}], *flags)
        expect(page.locator(".mhan-tab:has(:checked)")).to_contain_text(f"missed {last}")
        expect(page.locator(".mhan-key:visible")).to_contain_text(f"against {last}")
        assert assert_adds_up(page.locator(".mhan-layer:visible")) < 0
        expect(page.get_by_label("Legend")).to_contain_text("missed in the file, but not given")


def test_a_tag_is_wrong_where_the_file_says_that_there_is_none(show, tmp_path):
    rows = articles(40, 0, tags=True)
    quick(rows, labels__empty="negative", model__solver="tree").save(tmp_path / "tags")
    text = {"text": rows[0]["text"], "lang": "en"}
    page = show("explain", [text | {"labels": []}, text], "--threshold", 0, model=tmp_path / "tags")
    says_none, says_nothing = page.locator(".mhan-card").all()
    expect(says_none).to_contain_text(re.compile("Labelled with nothing in the file.*✗", re.S))
    expect(says_nothing).not_to_contain_text(re.compile("[✓✗]"))
    assert_adds_up(says_none.locator(".mhan-layer:visible"))


def test_a_long_list_of_labels_says_that_it_goes_on(show):
    page = show("evaluate", [GOAL | {"labels": [f"technology{number}"]} for number in range(30)])
    rows = page.locator(".labels tbody tr:visible")
    expect(rows).to_have_count(12)
    page.get_by_label("Show all 31 labels").check()
    expect(rows).to_have_count(31)
    is_whole = "(box) => box.scrollHeight <= box.clientHeight && box.scrollWidth <= box.clientWidth"
    assert all(page.locator(f".scroll:has({table})").evaluate(is_whole) for table in (".labels", "#scores"))


def test_one_document_is_never_a_plural(show, run_cli, model_folder, tmp_path):
    rows = [GOAL | {"labels": ["sport"]}]
    for command, *flags in (["evaluate"], ["explain", "--top-words", 1]):
        in_page = show(command, rows, *flags).locator("body").inner_text()
        in_terminal = run_cli(command, model_folder, tmp_path / "rows.jsonl", *flags).out
        for text in (in_page, in_terminal):
            assert "1 document" in text and not re.search(r"\b1 (document|label|sentence)s", text)
