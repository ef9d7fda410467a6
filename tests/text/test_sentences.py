import unicodedata
from itertools import pairwise

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from mhan.data.document import Document
from mhan.kernels.ragged import bounds
from mhan.scorers.linear.hashing import run_buckets, word_buckets
from mhan.text.clean import clean
from mhan.text.highlights import whole_words
from mhan.text.sentences import MAX_SENTENCE
from mhan.text.word_cache import WordCache
from mhan.text.words import MAX_WORD, has_content, split_words, word_spans

TEXTS = st.text(st.one_of(st.characters(), st.sampled_from(" \n\r.。，”!a中ก😀\u200c")), max_size=80).map(
    clean
)


def sentences(text, lang="en", title=""):
    segmented = WordCache(lang).segment([Document(text, title)])
    words = [segmented.cache.words[number] for number in segmented.words]
    return [" ".join(words[start:end]) for start, end in pairwise(bounds(segmented.sentence_lengths))]


@pytest.mark.parametrize(
    ("lang", "expected"),
    [
        (
            "en",
            [
                "Dr. Lee met J. Smith of the U.S. Senate.",
                "It went well!",
                '"Why?" he asked.',
                "It was 3.",
                "Then 4.",
            ],
        ),
        ("en", ["Ask (PROF. Lee or 2Mr.", "Then go."]),
        ("ru", ["Спросите проф. Ли, он прот.", "Идите."]),
        ("en", ["all in lower case today.", "still two sentences."]),
        ("de", ["Am 3. Oktober kam z.B. Prof. Berg.", "Er blieb."]),
        ("hi", ["यह पहला वाक्य है।", "यह दूसरा है।"]),
        ("ur", ["یہ پہلا جملہ ہے۔", "کیا یہ دوسرا ہے؟", "ہاں"]),
        ("el", ["Ποιος ήρθε;", "Κανείς\u037e", "«Γιατί;»", "Έτσι ;", "Ναι"]),
        ("en", ["One; Two: Three | Four :: Five."]),
        ("hy", ["Ո՞վ եկավ:", "Ոչ ոք։", "Լավ"]),
        ("hi", ["टीम जीती|", "बाज़ार चढ़ा |", '"हाँ।"', "ठीक"]),
        ("am", ["ሰላም ነው::", "ደህና ::", "አዎ"]),
        ("am", ["ሰላም ነው።", "ደህና ነኝ፡፡", "አዎ"]),
    ],
)
def test_sentences_end_at_real_ends_only(lang, expected):
    assert sentences(" ".join(expected), lang) == expected


def test_every_mark_that_unicode_lists_ends_a_sentence():
    marks = regex.findall(r"\p{Sentence_Terminal}", "".join(map(chr, range(0x20000))))
    assert [mark for mark in marks if len(sentences(f"Something{mark} Other")) != 2] == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("टीम ने मैच जीता।", "बाज़ार में तेज़ी आई।"),
        ("দল জিতেছে৷", "বাজার উঠেছে।"),
        ("من جاء؟", "لا أحد"),
        ("کون آیا۔", "کوئی نہیں"),
        ("Ոչ ոք։", "Լավ"),
        ("မင်္ဂလာပါ။", "နေကောင်းလား"),
        ("សួស្តី។", "អរគុណ"),
        ("བཀྲ་ཤིས།", "བདེ་ལེགས"),
        ("ᱡᱚᱦᱟᱨ᱾", "ᱡᱚᱦᱟᱨ"),
    ],
)
def test_a_script_s_own_mark_needs_no_space_after_it(first, second):
    assert sentences(first + second) == sentences(f"{first} {second}") == [first, second]


def test_chinese_is_cut_at_its_marks_and_keeps_closing_quotes():
    assert sentences("他说：“好。”大家都笑了，很开心！", "zh") == ["他说： “好。”", "大家都笑了， 很开心！"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_hard_wrapped_lines_are_joined_and_paragraphs_are_not(end):
    wrapped = [
        "The committee met on Monday to discuss the plans of the",
        "Ministry of Transport and",
        "its partners",
    ]
    assert sentences(end.join(["A heading", *wrapped, "", "a new paragraph"])) == [
        "A heading",
        " ".join(wrapped),
        "a new paragraph",
    ]


def test_a_title_is_its_own_sentence():
    assert sentences("and more", title="Talks with Dr.") == ["Talks with Dr.", "and more"]


@pytest.mark.parametrize(
    "text", ["a" * 300_000, "1.2.3." * 20_000, "no end " * 20_000, "ภาษาไทย" * 20_000], ids=len
)
def test_text_without_boundaries_is_read_whole_in_bounded_chunks(text):
    chunks = sentences(text)
    assert "".join(chunks).replace(" ", "") == text.replace(" ", "")
    assert max(map(len, chunks)) <= MAX_SENTENCE + MAX_WORD


@pytest.mark.parametrize("word", ["می\u200cخواهم", "हिन्दी", "caf\u00e9", "cafe\u0301", "state-of-the-art"])
def test_marks_stay_inside_their_word(word):
    text = f"😀 ﬁ ({word}), x"
    assert [text[start:end] for start, end in whole_words(text, "en")] == ["😀", "ﬁ", word, "x"]


def test_unspaced_scripts_are_highlighted_by_the_word():
    text = "😀球队赢得冠军。"
    assert [text[start:end] for start, end in whole_words(text, "zh")] == ["😀", "球队", "赢得", "冠军"]


@pytest.mark.parametrize("text", ["", " \n", "\u200b", "<p><br/></p>", "&nbsp;", "…"])
def test_text_without_content(text):
    assert not has_content(text)
    assert has_content(f"{text}5")


def test_case_punctuation_and_unicode_form_do_not_change_a_words_features():
    forms = ["café", "«CAFÉ»,", unicodedata.normalize("NFD", "Café.")]
    buckets, counts, _ = word_buckets(forms, (3, 4))
    # " café " has four 3-grams and three 4-grams, and the word itself is a feature.
    assert counts.tolist() == [8, 8, 8]
    assert (buckets.reshape(3, 8) == buckets[:8]).all()


@pytest.mark.parametrize("form", [unicodedata.normalize("NFD", "ガスの値段"), "ｶﾞｽの値段"])
def test_unicode_form_does_not_change_the_features_of_unspaced_text(form):
    (buckets, _, starts), (expected, _, _) = (run_buckets([word], (1, 2, 3)) for word in (form, "ガスの値段"))
    assert buckets.tolist() == expected.tolist()
    assert sorted(set(starts)) == [0, 2, 3, 4, 5]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(TEXTS, max_size=5))
def test_a_vocabulary_numbers_words_as_a_dict_would(texts):
    vocabulary, numbers = WordCache("en"), {}
    for text in [*texts, " ".join(texts) * 2, "😀" * 130 + "".join(texts)]:
        expected = [numbers.setdefault(word, len(numbers)) for word in split_words(text)]
        segmented = vocabulary.segment([Document(text)])
        assert (segmented.words.tolist(), list(vocabulary.words)) == (expected, list(numbers))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXTS)
def test_offsets_index_the_original_and_no_visible_character_is_lost(text):
    words = split_words(text)
    assert [text[start:end] for start, end in word_spans(text)] == words
    assert "".join(words) == "".join(text.split())
    covered = [place for start, end in whole_words(text, "en") for place in range(start, end)]
    assert covered == sorted(set(covered))
    assert {place for place, character in enumerate(text) if character.isalnum()} <= set(covered)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=4))
def test_documents_are_cut_the_same_alone_and_together(pairs):
    documents = [Document(*pair) for pair in pairs]
    together = WordCache("en").segment(documents)
    alone = [WordCache("en").segment([document]) for document in documents]
    for name in ("sentence_lengths", "sentence_counts", "word_counts"):
        assert getattr(together, name).tolist() == [value for each in alone for value in getattr(each, name)]
    assert np.array_equal(together.word_counts, [len(split_words(each.full_text)) for each in documents])
