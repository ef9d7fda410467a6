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
    for preset, sections in PRESETS.items():
        for name, keys in sections.items():
            changes = ", ".join(f"{key} {_shown(value)}" for key, value in keys.items())
            lines.append(f"| `{preset}` | `{name}` | {changes} |")
    return "\n".join(lines) + "\n"


def _shown(value: Any) -> str:
    value = value.name if isinstance(value, schema.EncoderChoice) else value
    if value == {}:
        return "with its defaults"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    print(reference(), end="")
