"""IPTC's Media Topics, as two vocabularies: every current concept, and the 17 at the top."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from data_prep.recipe import Recipe
from data_prep.upstream import Upstream
from data_prep.writing import write_lines
from mhan.errors import MhanError

WORKBOOK = "IPTC-MediaTopic-NewsCodes-mappings.xlsx"
_ID = "NewsCode-QCode (flat)"
_LEVEL = re.compile(r"Level(\d+)/NewsCode")
_IN_LANGUAGE = re.compile(r"(Name|Definition) \((.+)\)")
# The workbook has some countries' codes where their languages' belong.
_LANGUAGES = {"dk": "da", "se": "sv", "no-NB": "nb", "no-NN": "nn"}


def build(source: Path, folder: Path) -> None:
    concepts = list(_concepts(source / WORKBOOK))
    top = [_with_children(concept, concepts) for concept in concepts if concept["parent"] is None]
    for name, chosen in (("all", concepts), ("top", top)):
        write_lines(folder / f"{name}.jsonl", (json.dumps(concept, ensure_ascii=False) for concept in chosen))
        config = [f"# mhan train {name}.yaml --out MODEL", f"vocabulary: {name}.jsonl", "label_set: iptc"]
        write_lines(folder / f"{name}.yaml", config)


def _concepts(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the current concepts. The children of a retired concept go to its parent.

    In the workbook a row follows its parent's row, one level further in.
    """
    above: list[str | None] = []
    for row in _rows(path):
        level = next(int(found[1]) for key, cell in row.items() if cell and (found := _LEVEL.fullmatch(key)))
        above[level - 1 :] = [None if row["RetiredDate"] else row[_ID]]
        if not row["RetiredDate"]:
            parent = next(filter(None, reversed(above[:-1])), None)
            texts = {"names": _texts(row, "Name"), "descriptions": _texts(row, "Definition")}
            yield {"id": row[_ID], "parent": parent, **texts}


def _rows(path: Path) -> list[dict[str, str]]:
    try:
        cells = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
    except CalamineError as error:
        raise MhanError(f"{path}: cannot be read ({error}); use the file as published") from None
    rows = [[str(cell).strip() for cell in row] for row in cells]
    start = next((number for number, row in enumerate(rows) if _ID in row), None)
    if start is None:
        raise MhanError(f'{path}: no column "{_ID}"; use the file as published')
    return [dict(zip(rows[start], row, strict=True)) for row in rows[start + 1 :] if any(row)]


def _texts(row: dict[str, str], kind: str) -> dict[str, str]:
    found = ((_IN_LANGUAGE.fullmatch(key), text) for key, text in row.items() if text)
    return {_LANGUAGES.get(key[2], key[2]): text for key, text in found if key and key[1] == kind}


def _with_children(top: dict[str, Any], concepts: list[dict[str, Any]]) -> dict[str, Any]:
    """Add the names of a broad topic's children to its definition, which alone is too abstract."""
    children = [concept["names"] for concept in concepts if concept["parent"] == top["id"]]
    descriptions = {
        lang: f"{text.rstrip('.')}: {', '.join(names[lang] for names in children if lang in names)}"
        for lang, text in top["descriptions"].items()
    }
    return top | {"descriptions": descriptions}


RECIPE = Recipe(
    summary="IPTC Media Topics, a vocabulary of 1,099 news subjects under 17 top topics",
    licence="CC BY 4.0",
    citation="IPTC, Media Topics NewsCodes of 2023-10-24",
    build=build,
    upstream=Upstream(
        repository="TajaKuzman/IPTC-Media-Topic-Classification",
        commit="c1a538d2929cf4ec4b116a794eab886f85c6aa59",
        root="data",
        files=(WORKBOOK,),
        checksum="cda6c1040fae963b7f4a111ef1688ba0feb5ea57e99541f4599ed80c992cf445",
    ),
)
