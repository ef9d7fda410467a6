import pytest
from helpers import sample

from mhan.errors import MhanError

LEGACY = [
    ("cp1252", "El Gobierno de España aprobó el presupuesto"),
    ("cp1252", "It costs £5 – “too much”, she said"),
    ("cp1252", "Die Bürger wählen früh, außer in Köln"),
    ("cp850", "Die Bürger wählen früh, außer in Köln und Düsseldorf"),
    ("mac-roman", "Die Bürger wählen früh, außer in Köln und Düsseldorf"),
    ("cp1250", "Vláda schválila nový rozpočet na příští rok"),
    ("cp1250", "Rząd przyjął nowy budżet na przyszły rok"),
    ("cp1254", "Hükümet gelecek yılın bütçesini değiştirdi"),
    ("cp1251", "Правительство утвердило бюджет"),
    ("koi8-r", "Правительство утвердило бюджет"),
    ("cp1253", "Η κυβέρνηση ενέκρινε τον προϋπολογισμό"),
    ("cp1255", "הממשלה אישרה את התקציב"),
    ("cp1256", "وافقت الحكومة على الميزانية الجديدة"),
    ("gb18030", "政府通过了新的预算，这是我们的国家"),
    ("cp950", "政府通過了新的預算，這是我們的國家"),
    ("cp932", "政府は来年の予算を承認しました。"),
    ("cp949", "정부는 내년 예산을 승인했다"),
]


@pytest.mark.parametrize("signature", ["\ufeff", ""])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["news.csv", "news.txt"])
def test_unicode_is_read_as_it_is(read, name, encoding, signature):
    (document,) = read(f"{signature}text\tlabel\r\nسلام 😀\tné\r\n".encode(encoding), name)
    assert document.row == {"text": "سلام 😀", "label": "né"}
    assert read.layout.encoding.startswith(encoding[:6])


def test_a_signature_beats_the_option(pairs):
    assert pairs("text,label\né,a\n".encode("utf-32"), encoding="cp1252") == [("é", "a")]


@pytest.mark.parametrize(("encoding", "text"), LEGACY)
def test_a_legacy_encoding_is_guessed_and_reported(pairs, caplog, encoding, text):
    assert pairs(f"text;label\n{text};a\n".encode(encoding)) == [(text, "a")]
    assert "news.csv: is not UTF-8; guessed" in caplog.text


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_first_accent_after_the_sample_is_utf8_or_stops_at_its_line(pairs, monkeypatch, end):
    monkeypatch.setattr("mhan.io.lines.SAMPLE_BYTES", 1000)
    content = ("text,label\n" + "plain,a\n" * 5000 + "España,b").replace("\n", end)
    assert pairs(content)[-1] == pairs(content.encode("cp1252"), encoding="cp1252")[-1] == ("España", "b")
    with pytest.raises(MhanError, match=r"news.csv:5002: is not utf-8.*--encoding"):
        pairs(content.encode("cp1252"))


def test_the_option_settles_a_guess(pairs, caplog):
    data = "text,label\nŞehir,a\n".encode("cp1254")
    assert pairs(data, encoding="Windows-1254") == [("Şehir", "a")]
    assert "guessed" not in caplog.text


def test_mixed_encodings_do_not_pass_in_silence(read, caplog):
    read("text,label\nnée,a\n".encode() + "née,b\n".encode("cp1252"))
    assert "is not UTF-8" in caplog.text


@pytest.mark.parametrize("encoding", ["klingon", "hex", "utf-8", "utf-16"])
def test_a_wrong_option_is_refused(read, encoding):
    with pytest.raises(MhanError, match="encoding"):
        read(b"text,label\n\xe9,ab", encoding=encoding)


@pytest.mark.parametrize("word", ["café", "Élections", "£20", "“big”"])
def test_english_from_windows_keeps_its_few_accents(pairs, word):
    rows = [(row["text"].encode("ascii", "ignore").decode(), "a") for row in sample("en")] + [
        ("So it is", word)
    ]
    assert pairs("\n".join(map("\t".join, [("text", "label"), *rows])).encode("cp1252"))[-1] == rows[-1]
