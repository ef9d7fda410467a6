from concurrent.futures import ThreadPoolExecutor

import pytest
from made_up import articles

from mhan.text.detection import can_detect, detect_language
from mhan.text.languages import normalise_language
from mhan.text.macrolanguages import closest_language

SENTENCES = {
    "en": "The council will vote on the new budget next week.",
    "de": "Der Stadtrat stimmt nächste Woche über den neuen Haushalt ab.",
    "fr": "Le conseil municipal votera le nouveau budget la semaine prochaine.",
    "ru": "Городской совет проголосует за новый бюджет на следующей неделе.",
    "uk": "Міська рада проголосує за новий бюджет наступного тижня.",
    "ar": "سيصوت مجلس المدينة على الميزانية الجديدة الأسبوع المقبل.",
    "zh": "市议会将于下周对新的预算进行表决。",
}


@pytest.mark.parametrize(
    ("written", "code"),
    [
        *[(name, "en") for name in ("EN", " en ", "en-GB", "en_US.UTF-8", "eng", "English (US)")],
        *[(name, "de") for name in ("deu", "ger", "German", "Deutsch", "deu_Latn")],
        *[
            ("pt_BR", "pt"),
            ("zh-Hant-TW", "zh"),
            ("ｅｓ.", "es"),
            ("iw", "he"),
            ("Русский", "ru"),
            ("Bahasa Melayu", "ms"),
        ],
        *[("no", "no"), ("NA", "na"), ("PCM", "pcm"), ("pcm_NG", "pcm"), ("Klingon", "klingon")],
        *[(name, None) for name in ("", "  ", "und", "N/A")],
    ],
)
def test_normalises_codes_and_names(written, code):
    assert normalise_language(written) == code
    assert normalise_language(code or "") == code


@pytest.mark.parametrize("lang", SENTENCES)
def test_a_clear_language_beats_the_preferred_ones(lang):
    assert detect_language(SENTENCES[lang]) == lang
    assert detect_language(SENTENCES[lang].upper(), ["en", "de"]) == lang


@pytest.mark.parametrize("text", ["", "  ", "12 345", "😀", "\ud83d"])
def test_no_letters_means_no_language(text):
    assert detect_language(text, ["en"]) == "und"


def test_a_close_call_goes_to_a_preferred_language():
    assert detect_language("Merkel in Paris", ["de", "ru"]) == "de"
    assert detect_language("Нова школа", ["uk", "en"]) == "uk"
    assert detect_language("Regjeringen vil ikke øke skattene neste år, sier hun.", ["nb"]) == "nb"


def test_knows_what_it_cannot_detect():
    assert can_detect("de") and can_detect("nb") and can_detect("pcm") and not can_detect("bm")


def test_threads_share_the_detector():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detect_language, [*SENTENCES.values()] * 10)) == [*SENTENCES] * 10


@pytest.mark.parametrize("lang", ["de", "ar", "zh"])
@pytest.mark.parametrize(
    "noise",
    [
        "https://www.example.org/news/world/the-story-of-the-day-with-all-the-pictures ",
        '[caption id="attachment_17" align="aligncenter" title="picture of the day"][/caption]',
        "![](uploads/images/picture-of-the-day.jpg) @the_morning_news desk@example.org\n",
        "{font-family: Helvetica, sans-serif; font-weight: normal; text-align: left}",
        " " * 500,
    ],
)
def test_what_is_not_language_does_not_count(lang, noise):
    assert detect_language(noise * 8 + SENTENCES[lang], ["en"]) == lang


@pytest.mark.parametrize("expected", [[], ["en"], ["en", "zh", "ja", "ar", "ru"]])
@pytest.mark.parametrize(
    ("lang", "headline"),
    [
        ("en", "Council fines builder 周建国 over a late bridge"),
        ("en", "Profits at 东方电器 fall again"),
        ("en", "The jury praised director ليلى منصور on Friday"),
        ("en", "Museum shows 春江花月夜"),
        ("zh", "华为发布Mate Book Pro"),
        ("ru", "Nokia купила Sun Labs"),
        ("ja", "県知事選、現職が再選"),
        ("ja", "経済対策、来月閣議決定"),
        ("es", "El alcalde abre la feria del libro"),
        ("de", "Zug fährt\x85 wieder pünktlich\ud83d"),
    ],
)
def test_a_headline_is_judged_by_most_of_its_words(lang, headline, expected):
    assert detect_language(headline, expected) == lang


@pytest.mark.parametrize(
    "headline", ["Dollar slips as oil rallies", "Ferrari unveil rookie", "Nadal in Rome final", "Java"]
)
def test_an_odd_headline_stays_in_a_language_of_the_model(headline):
    assert detect_language(headline, ["en", "de", "ar", "zh"]) == "en"


def test_like_languages_are_one_unless_several_are_expected():
    bokmal = "Jeg vet ikke hva de mener, men kommunen skal ikke bygge noen ny skole."
    nynorsk = "Eg veit ikkje kva dei meiner, men kommunen skal ikkje byggje nokon ny skule."
    assert [detect_language(text, ["nb", "nn"]) for text in (bokmal, nynorsk)] == ["nb", "nn"]
    assert [detect_language(text, ["no", "da"]) for text in (bokmal, nynorsk)] == ["no", "no"]
    croatian = "Tisuće ljudi u siječnju su tjedan dana čekale vlak na zagrebačkom kolodvoru."
    assert detect_language(croatian, ["sr", "en"]) == "sr"
    assert detect_language(croatian, ["sr", "hr"]) == "hr"


def test_pidgin_is_told_from_english():
    pidgin = "Di govnor tok say dem no go fit pay di workers dis month becos money no dey."
    italian_name = "The striker Paolo di Marco will miss the rest of the season after an injury to his knee."
    for expected in (["en", "pcm"], ["en"], []):
        found = [detect_language(text, expected) for text in (pidgin, SENTENCES["en"], italian_name)]
        assert found == ["pcm", "en", "en"]


@pytest.mark.parametrize(
    ("code", "known", "closest"),
    [
        ("nb", "en no", "no"),
        ("no", "nn nb", "nb"),
        ("nn", "nb no", "no"),
        ("nn", "nb nn", "nn"),
        ("hr", "sr", "sr"),
        ("hr", "sr hr", "hr"),
        ("yue", "zh", "zh"),
        ("ku", "kmr", "kmr"),
        ("da", "no", "da"),
    ],
)
def test_a_code_goes_to_the_closest_known_form_of_its_language(code, known, closest):
    assert closest_language(code, known.split()) == closest


@pytest.mark.parametrize("expected", [[], ["de"]])
def test_a_long_text_of_made_up_words_is_seldom_given_an_unexpected_language(expected):
    found = [detect_language(row["text"], expected) for row in articles(40, 1, era=1)]
    assert sum(lang not in ("und", *expected) for lang in found) <= len(found) / 4
