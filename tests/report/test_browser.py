"""The pages, in headless Chromium at the width of a phone."""

import re
import threading

import pytest
from helpers import SAMPLE, sample, write_jsonl
from playwright.sync_api import expect

from mhan.cli.options import open_predictor
from mhan.server.app import create_app
from mhan.server.listening import create_server, listen

MARKUP = '<img src="x" onerror="document.title=1"> The team won &amp; the <b>coach</b> </span> smiled.'


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.fetched, page.complaints = [], []
    page.on("request", lambda request: page.fetched.append(request.url))
    page.on("console", lambda message: page.complaints.append(message.text))
    page.on("pageerror", lambda error: page.complaints.append(str(error)))
    yield page
    page.close()


@pytest.fixture
def address(model_folder):
    server = create_server(create_app(open_predictor(str(model_folder)), token="sesame"))
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield url
        server.should_exit = True
        thread.join()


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
        .map((own) => [own.color, own.background, own.font, own.margin, own.display, own.opacity])"""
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


def test_the_try_it_page(page, address):
    page.goto(address)
    expect(page.get_by_role("alert")).to_contain_text("needs its token")
    page.get_by_label("Token").fill("sesame")
    page.get_by_label("Text").focus()
    expect(page.locator("#label-set option")).to_have_count(5)

    page.get_by_label("Text").fill(sample("de", "test")[0]["text"])
    page.get_by_role("button", name="Explain").click()
    expect(page.locator(".mhan-head")).to_contain_text("language de · label set de · supervised")
    page.get_by_label("Label set").select_option("en")
    expect(page.locator(".mhan-head")).to_contain_text("language de · label set en")

    page.get_by_label("Text").fill(MARKUP)
    page.locator("#lang").fill("en")
    page.get_by_label("Text").press("Control+Enter")
    expect(page.locator(".mhan-layer:visible")).to_contain_text(MARKUP)
    page.get_by_label("Attention").check()
    expect(page.locator(".mhan-layer:visible")).to_contain_text("Attention: where")
    assert page.locator("img").count() == 0
    assert fits(page)
    assert all(url.startswith(address) for url in page.fetched)
    assert [complaint for complaint in page.complaints if "401" not in complaint] == []
