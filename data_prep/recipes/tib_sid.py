"""TIB-SID in its official splits: a library's records, with the GND subjects that librarians gave them.

A record is a JSON-LD graph of the work and of what it refers to. Labels are the subjects' German names in
both languages. The work's `subject` field repeats them, so only its title and abstracts are text.
"""

from pathlib import Path
from typing import Any

from data_prep.articles import Article, Splits
from data_prep.reading import read_json
from data_prep.recipe import Recipe
from data_prep.splitting import shuffled, without_repeats
from data_prep.upstream import Upstream
from data_prep.writing import write_corpus
from mhan.errors import MhanError

LANGUAGES = ("de", "en")
FOLDERS = {"train": "train", "dev": "dev", "test": "test/gold-standard-testset"}
# Starts the keywords that give a record's domains, of which there are 29.
_DOMAIN = "(classificationName=linsearch:mapping)"


def build(source: Path, folder: Path) -> None:
    write_corpus(folder, {lang: _read(source, lang) for lang in LANGUAGES}, label_set="subjects")


def _read(source: Path, lang: str) -> Splits:
    paths = {name: sorted((source / folder).glob(f"*/{lang}/*.jsonld")) for name, folder in FOLDERS.items()}
    official = {name: list(map(_article, files)) for name, files in paths.items()}
    # Test stays whole, so that scores can be compared with published ones.
    splits = {**without_repeats(official), "test": official["test"]}
    return {name: shuffled(articles, "rows") for name, articles in splits.items()}


def _article(path: Path) -> Article:
    graph = read_json(path).get("@graph", [])
    work = next((node for node in graph if "title" in node), None)
    if work is None:
        raise MhanError(f'{path}: no record with a "title"; use the file as published')
    names = {node["@id"]: _listed(node["sameAs"])[0] for node in graph if "sameAs" in node}
    subjects = [subject["@id"] for subject in _listed(work.get("dcterms:subject", []))]
    domains = [keyword for keyword in _listed(work.get("subject", [])) if str(keyword).startswith(_DOMAIN)]
    return Article(
        "\n".join(_listed(work.get("abstract", []))),
        sorted(names[subject] for subject in subjects if subject in names),
        " ".join(_listed(work["title"])),
        extra={"sections": [domain.removeprefix(_DOMAIN) for domain in domains]},
    )


def _listed(value: Any) -> list[Any]:
    """JSON-LD writes a list of one as the item itself."""
    return value if isinstance(value, list) else [value]


RECIPE = Recipe(
    summary="TIB-SID, German and English library records, 41,000 subjects, multi-label",
    licence="CC BY-SA 4.0",
    citation="D'Souza et al., arXiv:2603.10876",
    build=build,
    upstream=Upstream(
        repository="sciknoworg/tib-sid",
        commit="9e6f2eacf452726e64c261de86b2b65058de8568",
        root="library-records-dataset/data",
        files=tuple(f"{folder}/*/{lang}/*.jsonld" for folder in FOLDERS.values() for lang in LANGUAGES),
        checksum="9252436ae7304ca5ad11352695e43421f959ef9461c3ba7e90b6f4215a040381",
    ),
)
