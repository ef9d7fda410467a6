"""`python -m docs.config_tables` prints the tables of docs/config.md from the schema."""

import json
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from mhan.config import schema
from mhan.config.presets import PRESETS

SECTIONS: dict[str, type[BaseModel]] = {
    "The top level": schema.Config,
    "`columns`": schema.ColumnSettings,
    "`split`": schema.SplitSettings,
    "`labels`": schema.LabelSettings,
    "`label_sets.NAME`": schema.LabelSetSettings,
    "`embeddings`": schema.EmbeddingSettings,
    "`embeddings.align`": schema.Alignment,
    "`model`": schema.ModelSettings,
    "`model.transformer`": schema.TransformerSettings,
    "`training`": schema.TrainingSettings,
}


def reference() -> str:
    lines = []
    for title, section in SECTIONS.items():
        lines += [f"### {title}", "", "| key | default | meaning |", "|---|---|---|"]
        for name, field in section.model_fields.items():
            if field.description:
                choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
                listed = f" One of {', '.join(map(_shown, choices))}." if choices else ""
                default = "required" if field.is_required() else _shown(field.default)
                lines.append(f"| `{name}` | {default} | {field.description}{listed} |")
        lines.append("")
    lines += ["### What the presets change", "", "| preset | section | keys |", "|---|---|---|"]
    for presets, sections in _changes().items():
        for name, changes in sections.items():
            lines.append(f"| {', '.join(map(_shown, presets))} | `{name}` | {', '.join(changes)} |")
    return "\n".join(lines) + "\n"


def _changes() -> dict[tuple[str, ...], dict[str, list[str]]]:
    """Group the changed keys by the presets that agree on them, so that each is listed once."""
    makers: dict[tuple[str, str], list[str]] = {}
    for preset, sections in PRESETS.items():
        for name, keys in sections.items():
            for key, value in keys.items():
                makers.setdefault((name, f"{key} {_shown(value)}"), []).append(preset)
    grouped: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for (name, change), presets in makers.items():
        grouped.setdefault(tuple(presets), {}).setdefault(name, []).append(change)
    return grouped


def _shown(value: Any) -> str:
    value = value.name if isinstance(value, schema.EncoderChoice) else value
    if value == {}:
        return "with its defaults"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    print(reference(), end="")
