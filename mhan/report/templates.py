"""The templates beside this file. Whatever a page is given is escaped."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mhan.data.findings import counted
from mhan.report import shading, wording
from mhan.system.files import replacing

ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
ENVIRONMENT.globals["shading"] = shading
ENVIRONMENT.filters |= {
    "counted": counted,
    "error": wording.error_text,
    "label_set": wording.label_set_text,
    "language": wording.language_text,
    "percent": wording.percent,
    "probability": wording.probability_text,
    "setting": wording.setting_text,
    "signed": wording.signed,
    "thousands": "{:,}".format,
}


def render(template: str, **values: Any) -> Iterator[str]:
    return ENVIRONMENT.get_template(template).generate(**values)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Write the page as it is rendered, so `values` may hold a stream of any length."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(render(template, **values))
