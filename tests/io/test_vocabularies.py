import gzip
import io
import json
import pickle

import openpyxl
import pytest
import rdflib

from mhan.cli.main import main
from mhan.data.vocabulary import Concept, Vocabulary
from mhan.errors import MhanError
from mhan.io.vocabularies import read_vocabulary

PREFIXES = """@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix : <urn:x:> .
@prefix xl: <http://www.w3.org/2008/05/skos-xl#> . @prefix dct: <http://purl.org/dc/terms/> .
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
"""
TURTLE = f"""{PREFIXES}:a a skos:Concept; skos:prefLabel "Sport"@de, "sport"@en-GB;
    skos:definition "Games"@en; skos:narrower :c .
:b a skos:Concept; skos:prefLabel "golf"; skos:broader :a, :old .
:c a skos:Concept; skos:broader :b .
:old a skos:Concept; <http://www.w3.org/2002/07/owl#deprecated> true .
"""


@pytest.fixture
def read(tmp_path):
    def read(content, name="v.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_vocabulary(tmp_path / name)

    return read


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("above", ["", "Our topics\n\n"])
def test_a_table(read, delimiter, above):
    content = "ID#Parent#Name#name_de#Description (fr)#name_short\n"
    content += "01##sport#Sport#Jeux#s\n02#01#golf###\n03#01|02####\n"
    assert read(above + content.replace("#", delimiter)) == [
        Concept("01", (), {"": "sport", "de": "Sport"}, {"fr": "Jeux"}),
        Concept("02", ("01",), {"": "golf"}),
        Concept("03", ("01", "02")),
    ]


def test_records_with_names_by_language(read):
    records = [
        {"id": "a", "parent": None, "names": {"en-GB": "colour", "en-US": "color"}},
        {"id": "b", "parent": ["a"]},
    ]
    content = gzip.compress("\n".join(map(json.dumps, records)).encode())
    assert read(content, "v.jsonl.gz") == [
        Concept("a", (), {"en": "colour"}, aliases=("color",)),
        Concept("b", ("a",)),
    ]


def test_annif_subjects_without_a_name_are_deprecated(read):
    assert read("\ufeff<urn:a>\tsport\t79\r\n\r\n<urn:b>\n", "v.tsv") == [
        Concept("urn:a", names={"": "sport"}, aliases=("79",))
    ]
    assert read("uri,notation,label_en,label_fi\nurn:b,80,,\nurn:a,,sport,urheilu\n") == [
        Concept("urn:a", names={"en": "sport", "fi": "urheilu"})
    ]
    assert read("<urn:a>\n<urn:b>\n", "v.tsv") == [Concept("urn:a"), Concept("urn:b")]


@pytest.mark.parametrize(("suffix", "syntax"), [("ttl", "turtle"), ("rdf", "xml"), ("nt", "nt")])
def test_skos(read, caplog, suffix, syntax):
    assert read(
        rdflib.Graph().parse(data=TURTLE).serialize(format=syntax, encoding="utf-8"), f"v.{suffix}"
    ) == [
        Concept("urn:x:a", (), {"de": "Sport", "en": "sport"}, {"en": "Games"}),
        Concept("urn:x:b", ("urn:x:a",), {"": "golf"}),
        Concept("urn:x:c", ("urn:x:a", "urn:x:b")),
    ]
    assert "urn:x:old" in caplog.text


@pytest.mark.parametrize(
    ("content", "name", "reason"),
    [
        ("id,parent\na,b\nb,c\nc,a\n", "v.csv", r"v.csv:\d: .* its own ancestor"),
        ("id,parent\na,a\n", "v.csv", r'v.csv:2: "a" is its own ancestor'),
        ("id,name\na,x\nb,y\na,z\n", "v.csv", r'v.csv:4: the id "a" is also at .*v.csv:2'),
        ("id,parent\na,\nb,z\n", "v.csv", 'v.csv:3: the parent "z" is not an id'),
        ("<urn:x:a>\tgolf\nTotal\t1\n", "v.tsv", 'v.tsv:2: starts with "Total"'),
        ("id,name\n,x\n", "v.csv", "v.csv:2: has no id"),
        ("name,parent\nx,\n", "v.csv", 'needs a header with a column "id"'),
        ("id,name\na,x,y\n", "v.csv", "v.csv:2: the row has 3 cells"),
        ('{"@graph": [{"@id": "urn:a", "prefLabel": {"@value": "x"}}]}', "v.json", "is JSON-LD"),
        (TURTLE[:-30], "v.ttl", "not valid RDF"),
        ("", "v.ttl", "no concepts"),
    ],
)
def test_a_mistake_is_named(read, content, name, reason):
    with pytest.raises(MhanError, match=reason):
        read(content, name)


@pytest.mark.parametrize(("start", "name"), [("id,name\na,", "v.csv"), ("<urn:x:a>\t", "v.tsv")])
def test_a_name_is_read_as_a_label_would_be(read, start, name):
    (concept,) = read(f"{start}cafe\u0301\xa0culture\n".encode(), name)
    assert concept.names == {"": "café culture"}


@pytest.mark.parametrize("rows", ["10,\n11,10.0\n", "10.0,\n11.0,10\n", '"10,0",\n"11,0","10,0"\n'])
def test_numbers_that_pandas_wrote_with_a_point_are_whole(read, rows):
    assert parents_of(read("id,parent\n" + rows)) == {"10": (), "11": ("10",)}


def test_codes_with_a_point_stay_as_written(read):
    assert parents_of(read("id,parent\n1.0,\n1.10,1.0\n")) == {"1.0": (), "1.10": ("1.0",)}


def parents_of(concepts):
    return {concept.id.removeprefix("urn:x:"): concept.parents for concept in concepts}


def iptc_json():
    def concept(number, name, *broader, **more):
        ids = {"uri": f"urn:t:{number}", "qcode": f"t:{number}"}
        return ids | {"prefLabel": {"en-GB": name}, "broader": broader, "narrower": []} | more

    concepts = [
        concept(1, "weather"),
        concept(2, "gales", "t:1", retired="2021-09-30T12:00:00+00:00"),
        concept(3, "storm", "urn:t:2"),
        concept(4, "health"),
    ]
    return json.dumps({"uri": "urn:t:", "prefLabel": {"en-GB": "Topics"}, "conceptSet": concepts}, indent=1)


def iptc_workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    levels = [f"Level{number}/NewsCode" for number in (1, 2, 3)]
    for row in [
        ["Topics of the spring"],
        ["NewsCode-URI", "NewsCode-QCode (flat)", *levels, "RetiredDate", "Name (en-GB)"],
        ["urn:t:1", "t:1", "t:1", None, None, None, "weather"],
        ["urn:t:2 (retired)", "t:2", None, "t:2", None, "2021-09-30T12:00:00+00:00", "gales"],
        ["urn:t:3", "t:3", None, None, "t:3", None, "storm"],
        ["urn:t:4", "t:4", "t:4", None, None, None, "health"],
    ]:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(("content", "name"), [(iptc_json, "v.json"), (iptc_workbook, "v.xlsx")])
def test_the_files_that_iptc_publishes(read, content, name):
    assert read(content(), name) == [
        Concept("urn:t:1", (), {"en": "weather"}, aliases=("t:1",)),
        Concept("urn:t:3", ("urn:t:1",), {"en": "storm"}, aliases=("t:3",)),
        Concept("urn:t:4", (), {"en": "health"}, aliases=("t:4",)),
    ]


def test_records_may_hold_their_children(read):
    tree = {"id": "ours", "concepts": [{"id": "a", "children": [{"id": "b", "children": [{"id": "c"}]}]}]}
    assert parents_of(read(json.dumps(tree), "v.json")) == {"a": (), "b": ("a",), "c": ("b",)}


def test_skos_xl_has_its_texts_in_nodes_of_their_own(read):
    content = """:a a skos:Concept; xl:prefLabel [xl:literalForm "rice"@en];
        xl:altLabel [xl:literalForm "paddy"];
        skos:definition [rdf:value "A grain"@en] ."""
    assert read(PREFIXES + content, "v.ttl") == [
        Concept("urn:x:a", (), {"en": "rice"}, {"en": "A grain"}, ("paddy",))
    ]


def test_a_label_may_be_a_synonym_a_notation_or_a_replaced_concept(read):
    content = """:a a skos:Concept; skos:prefLabel "maize"@en;
        skos:altLabel "Corn"@en, "rye"@en; skos:notation 633 .
        :b a skos:Concept; skos:prefLabel "rye"@en; dct:replaces :gone; skos:broader :old .
        :old a skos:Concept; skos:prefLabel "zea"@en; owl:deprecated true; dct:isReplacedBy :a .
        :older a skos:Concept; dct:isReplacedBy :old . :split a skos:Concept; dct:isReplacedBy :a, :b ."""
    concepts = read(PREFIXES + content, "v.ttl")
    assert parents_of(concepts) == {"a": (), "b": ("urn:x:a",)}
    for vocabulary in (Vocabulary.of(concepts), Vocabulary.from_json(Vocabulary.of(concepts).to_json())):
        assert set(map(vocabulary.resolve, ["corn", "633", "zea", "urn:x:old", "urn:x:older"])) == {"urn:x:a"}
        assert set(map(vocabulary.resolve, ["rye", "urn:x:gone"])) == {"urn:x:b"}
        assert vocabulary.meanings("urn:x:split") == ["urn:x:a", "urn:x:b"]
        assert vocabulary.resolve("urn:x:split") == "urn:x:split"


def test_a_table_may_have_synonyms_and_replaced_rows(read):
    content = (
        "id,name,synonyms,deprecated,replaced_by\na,maize,corn; zea,no,\nb,mealie,,yes,a\nc,rye,,TRUE,\n"
    )
    assert read(content) == [Concept("a", (), {"": "maize"}, aliases=("corn", "zea", "b", "mealie"))]


def test_a_cycle_in_skos_is_cut_at_its_top(read, caplog):
    content = """:top a skos:Concept; skos:broader :top . :a a skos:Concept; skos:broader :b .
        :b a skos:Concept; skos:broader :c, :top . :c a skos:Concept; skos:broader :a ."""
    expected = {"top": (), "b": ("urn:x:top",), "a": ("urn:x:b",), "c": ("urn:x:a",)}
    assert parents_of(read(PREFIXES + content, "v.ttl")) == expected
    assert "urn:x:b under urn:x:c" in caplog.text


def test_a_stored_vocabulary_decodes_only_the_concepts_that_are_asked_for():
    vocabulary = Vocabulary.of([Concept("a"), Concept("b", ("a",)), Concept("c", ("a", "b"), {"de": "Zeh"})])
    stored = pickle.loads(pickle.dumps(Vocabulary.from_json(vocabulary.to_json())))
    assert stored == vocabulary and (stored.depth, stored.level("c"), stored.level("other")) == (2, 2, 1)
    damaged = Vocabulary.from_json(vocabulary.to_json().replace('"Zeh"', "7"))
    assert damaged.with_ancestors(["b"]) == ("b", "a")
    with pytest.raises(MhanError, match='"c" is damaged'):
        damaged.name("c", "de")


@pytest.mark.parametrize(
    "key", ["vocabulary: v.csv", "label_sets: {crops: {column: label, vocabulary: v.csv}}"]
)
def test_check_compares_the_labels_with_the_vocabulary(tmp_path, capsys, key):
    (tmp_path / "v.csv").write_text("id,name,synonyms\na,maize,corn;grain\nb,rye,grain\n")
    labels = ["a", "Maize", "corn", "b", "grain", "oats", "oats"]
    rows = "".join(f"en,Field {number},{label}\n" for number, label in enumerate(labels))
    (tmp_path / "t.csv").write_text(f"lang,text,label\n{rows}")
    (tmp_path / "c.yaml").write_text(f"train: t.csv\n{key}\n")
    main(["check", str(tmp_path / "c.yaml"), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["languages"][0]["labels"] == {"a": 3, "b": 1, "grain": 1, "oats": 2}
    serious = {each["kind"]: each["message"] for each in report["findings"] if each["serious"]}
    assert '"oats" (2).' in serious["unknown_labels"] and '"grain" (1).' in serious["ambiguous_labels"]
