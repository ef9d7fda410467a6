"""What programs may rely on. A line may be added to public_surface.txt, and never removed."""

import argparse
import dataclasses
import inspect
from pathlib import Path

import mhan
from docs.config_tables import SECTIONS
from mhan.cli.main import build_parser
from mhan.server.app import create_app


def parameters(name, function):
    declared = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    yield name
    for position, each in enumerate(declared):
        place = "keyword" if each.kind == each.KEYWORD_ONLY else f"position {position}"
        yield f"{name}({each.name}): {place}" + (
            "" if each.default is each.empty else f", default {each.default!r}"
        )


def python_names():
    for name in mhan.__all__:
        thing = getattr(mhan, name)
        yield from (
            parameters(name, thing) if inspect.isfunction(thing) or name == "MhanClassifier" else [name]
        )
        if dataclasses.is_dataclass(thing):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(thing))
        for member, value in vars(thing).items():
            if not member.startswith(("_", "set_")):
                yield from (
                    parameters(f"{name}.{member}", value)
                    if inspect.isfunction(value)
                    else [f"{name}.{member}"]
                )


def flags(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from flags(command)
        elif action.dest != "help":
            for name in action.option_strings or [action.metavar or action.dest]:
                yield from (f"{parser.prog} {name} {choice}".strip() for choice in action.choices or [""])


def surface(model):
    yield from (f"python: {name}" for name in python_names())
    yield from (f"command: {flag}" for flag in flags(build_parser()))
    for title, section in SECTIONS.items():
        prefix = title.strip("`") + "." if "`" in title else ""
        yield from (f"config: {prefix}{key}" for key in section.model_fields)
    for path, methods in create_app(model._predictor).openapi()["paths"].items():
        yield from (f"route: {method.upper()} {path}" for method in methods)


def test_the_public_surface_is_the_listed_one(model):
    assert set(surface(model)) == set(Path(__file__).with_name("public_surface.txt").read_text().splitlines())
