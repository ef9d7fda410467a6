"""The server's try-it page, in headless Chromium on a small phone."""

import re

import pytest
from helpers import sample
from playwright.sync_api import expect
from running import serving

MARKUP = "<img src=x onerror=document.title=1> The team won & the <b>coach smiled."


@pytest.fixture(scope="module")
def address(model_folder):
    with serving(model_folder, "sesame") as client:
        yield f"http://127.0.0.1:{client.base_url.port}/"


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
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert all(url.startswith(address) for url in page.fetched)
    assert [complaint for complaint in page.complaints if "401" not in complaint] == []


@pytest.fixture
def try_it(page, address):
    page.clock.install()
    page.goto(address)
    expect(page.get_by_role("alert")).to_contain_text("needs its token")
    page.get_by_label("Text").fill(sample("de", "test")[0]["text"])
    return page


def log_in(page, token="sesame"):
    page.get_by_label("Token").fill(token)
    page.get_by_label("Text").focus()


@pytest.mark.parametrize("token", ["sesam", "芝麻"])
def test_a_wrong_token_is_called_wrong(try_it, token):
    log_in(try_it, token)
    expect(try_it.get_by_role("alert")).to_have_text("That token is wrong.")


def test_work_shows_and_only_the_newest_question_is_answered(try_it):
    log_in(try_it)
    expect(try_it.locator("#label-set option")).to_have_count(5)
    try_it.route("**/cards", lambda never_answered: None, times=1)
    try_it.get_by_label("Title").fill("Eine Überschrift")
    try_it.get_by_role("button", name="Explain").click()
    expect(try_it.get_by_role("status")).to_have_text("Working…")
    try_it.get_by_label("Label set").select_option("en")
    expect(try_it.locator(".mhan-head")).to_contain_text("label set en")
    expect(try_it.locator(".mhan-layer:visible")).to_contain_text("Eine Überschrift")
    expect(try_it.get_by_role("status")).to_be_empty()
    expect(try_it.get_by_role("alert")).to_be_empty()


def test_the_try_it_page_speaks_of_its_own_fields_and_of_a_lost_server(try_it):
    log_in(try_it)
    try_it.get_by_label("Text").fill(
        "Il governo ha approvato ieri sera la nuova legge sul bilancio dello Stato."
    )
    try_it.get_by_label("Text").press("Control+Enter")
    expect(try_it.locator(".mhan-error")).to_contain_text("the Language field")
    expect(try_it.locator(".mhan-error")).not_to_contain_text(re.compile("--|mhan extend"))
    try_it.route("**/cards", lambda request: request.abort())
    try_it.get_by_label("Text").press("Control+Enter")
    expect(try_it.get_by_role("alert")).to_contain_text("The server cannot be reached")


def ask(page):
    page.get_by_role("button", name="Explain").click()


def test_the_label_sets_load_once_the_network_is_back(try_it):
    try_it.context.set_offline(True)
    log_in(try_it)
    expect(try_it.get_by_role("alert")).to_contain_text("cannot be reached")
    try_it.context.set_offline(False)
    try_it.clock.fast_forward("10")
    expect(try_it.locator("#label-set option")).to_have_count(5)
    expect(try_it.get_by_role("alert")).to_be_empty()


def test_the_answer_comes_into_view_and_goes_when_the_question_changes(try_it):
    log_in(try_it)
    for field in ("#text", "#title", "#lang"):
        ask(try_it)
        expect(try_it.locator(".mhan-tab").first).to_be_in_viewport(ratio=1)
        try_it.locator(field).press("x")
        expect(try_it.locator("#answer")).to_be_empty()


def test_a_request_that_gets_no_answer_times_out(try_it):
    log_in(try_it)
    try_it.route("**/cards", lambda never_answered: None, times=1)
    ask(try_it)
    expect(try_it.get_by_role("status")).to_have_text("Working…")
    try_it.clock.fast_forward("01:01")
    expect(try_it.get_by_role("alert")).to_contain_text("no answer in 60 seconds")
    expect(try_it.get_by_role("alert")).to_be_in_viewport()
    expect(try_it.get_by_role("status")).to_be_empty()


def test_a_language_is_taken_by_code_or_name_and_a_misspelt_one_is_refused(try_it):
    log_in(try_it)
    for typed in ("Germn", "xq", "und"):
        try_it.locator("#lang").fill(typed)
        ask(try_it)
        expect(try_it.get_by_role("alert")).to_contain_text(f"“{typed}” is not a language")
    for typed in ("german", "Deutsch", "DE", "de_CH", "deu"):
        try_it.locator("#lang").fill(typed)
        ask(try_it)
        expect(try_it.locator(".mhan-head")).to_contain_text("language de ·")


def test_a_language_that_is_not_recognised_is_called_that(try_it):
    log_in(try_it)
    try_it.get_by_label("Text").fill("12 345 678")
    ask(try_it)
    expect(try_it.locator(".mhan-head")).to_contain_text("language not recognised")
    expect(try_it.locator(".mhan-error")).to_contain_text("not recognised (the Language field declares one)")
    expect(try_it.locator("main")).not_to_contain_text(re.compile(r"\bund\b"))
