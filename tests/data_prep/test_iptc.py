"""The recipe on a model-written imitation of IPTC's workbook."""

import io

from openpyxl import Workbook

from data_prep.__main__ import prepare
from data_prep.recipes.iptc import WORKBOOK
from mhan.io.vocabularies import read_vocabulary

LEVELS = [f"Level{number}/NewsCode" for number in (1, 2, 3)]
ROWS = [
    ["Last updated in the autumn"],
    ["NewsCode-QCode (flat)", *LEVELS, "RetiredDate", "Name (en-GB)", "Definition (en-GB)", "Name (se)"],
    ["m:1", "m:1", "", "", "", "sport", "Games of skill.", "Idrott"],
    ["m:2", "", "m:2", "", "2020-01-01", "ball games", "", ""],
    ["m:3", "", "", "m:3", "", "tennis", "", ""],
    ["m:4", "m:4", "", "", "", "weather", "", ""],
]


def test_the_vocabularies_have_parents_and_names_and_no_retired_concept(lay_out, out):
    workbook, file = Workbook(), io.BytesIO()
    for row in ROWS:
        workbook.active.append(row)
    workbook.save(file)
    prepare("iptc", out, lay_out({f"data/{WORKBOOK}": file.getvalue()}))
    everything, top = (read_vocabulary(out / "iptc" / f"{name}.jsonl") for name in ("all", "top"))
    assert [(concept.id, concept.parents) for concept in everything] == [
        ("m:1", ()),
        ("m:3", ("m:1",)),
        ("m:4", ()),
    ]
    assert [concept.id for concept in top] == ["m:1", "m:4"]
    assert (top[0].names, top[0].descriptions) == (
        {"en": "sport", "sv": "Idrott"},
        {"en": "Games of skill: tennis"},
    )
