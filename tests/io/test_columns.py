import pytest

from mhan.data.document import Columns
from mhan.errors import MhanError


@pytest.mark.parametrize(
    "header",
    [
        " ID , Language ,HEADLINE, Text ,Label",
        "article_id,locale,Title,BodyHTML,Categories",
        "Kennung,Sprache,Überschrift,Inhalt,Ressort",
        "id,LANGUE,Titre,Texte,Categorie",
        "id,Dil,BAŞLIK,İÇERİK,Kategori",
        "ид,Язык,Заголовок,Текст,Рубрика",
        "المعرف,اللغة,العنوان,النص,التصنيف",
        "编号,语言,标题,正文,分类",
    ],
)
def test_usual_names(read, header):
    (document,) = read(f"{header},Author\n1,EN,Hi,Words,a,Kim\n")
    assert (document.id, document.lang, document.full_text, document.labels) == (
        "1",
        "en",
        "Hi\nWords",
        ("a",),
    )
    assert document.row["Author"] == "Kim"


def test_a_teaser_is_joined_to_the_body(pairs):
    assert pairs("Body,Teaser,Tags\nTwo,One,a\nTwo,,b\n") == [("One\nTwo", "a"), ("Two", "b")]
    assert pairs("summary,text,labels\nOne,Two,a\n") == [("Two", "a")]


@pytest.mark.parametrize("names", ["section,tags", "tags,tags", "Tag 1,Tag 2", "label,category"])
def test_asks_which_of_two_label_columns(pairs, names):
    content = f"text,{names}\nOne,a,b\n"
    with pytest.raises(MhanError, match=r"could each hold the labels.*--label-column.*labels: NAME"):
        pairs(content)
    assert pairs(content, need_labels=False) == [("One",)]
    assert pairs(content, columns=Columns(labels=names.split(",")[0].upper())) == [("One", "a")]


def test_twin_columns_are_both_kept(read):
    (document,) = read("text,tags,tags\nOne,a,b\n", columns=Columns(labels="tags (2)"))
    assert (document.labels, document.row) == (("b",), {"text": "One", "tags": "a", "tags (2)": "b"})


def test_lists_the_columns_when_unsure(read):
    with pytest.raises(MhanError, match=r'news.csv: found no column of text.*"foo", "bar".*--text-column'):
        read("Monthly report\nfoo,bar\n1,2\n", need_labels=False)
    with pytest.raises(MhanError, match=r'no column "Bdy".*"Body", "label"'):
        read("Body,label\n1,2\n", columns=Columns(text=("Bdy",)))


def test_a_body_never_goes_unread_in_silence(read, caplog):
    body = "many words " * 20
    with pytest.raises(MhanError, match='is the text in "Copy"'):
        read(f"title,Copy,label\nHi,{body},a\n")
    read(f"teaser,Copy,label\nHi,{body},a\n")
    assert 'not from "Copy"' in caplog.text


def test_headlines_alone_are_documents(read):
    assert read("headline,category\nHi,a\n")[0].full_text.strip() == "Hi"


def test_a_model_remembers_columns_where_they_fit(read):
    content = "Report\nNr,Service,Kicker,Copy,Desk 7,Tags\n1,de,One,Two,a,b\n"
    columns = Columns(id="Nr", lang="Service", text=("Kicker", "Copy"), labels="Desk 7")
    (trained,) = read(content, columns=columns)
    remembered = (Columns(text=("Inhalt",), labels="Tags"), read.layout.columns)
    assert read(content, remembered=remembered) == [trained]
    assert (trained.id, trained.lang, trained.text, trained.labels) == ("1", "de", "One\nTwo", ("a",))
    assert read("text,label\nOne,a\n", remembered=remembered)[0].text == "One"
    assert read("Kicker,Body,label\nOne,Two,a\n", remembered=remembered)[0].text == "One\nTwo"


def test_a_declared_language_beats_the_option(read):
    documents = read("lang,text,label\npt_BR,a,x\ndeu,b,x\n,c,x\n", lang="French")
    assert [document.lang for document in documents] == ["pt", "de", "fr"]


def test_retyped_headings_still_share_a_subjects_answer(read):
    documents = read("Text,Mhan Subject,Mhan Correct\nOne,1. flood,\nTwo,1. flood,Floods\n")
    assert [(document.labels, document.partial) for document in documents] == [(("Floods",), True)] * 2


def test_retyped_headings_still_mark_a_language_models_labels(read):
    (document,) = read("Text,Labels,Source,WEIGHT\nOne,a,llm:tiny,0.5\n")
    assert (document.source, document.weight) == ("llm:tiny", 0.5)
