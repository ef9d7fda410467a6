"""Serve a model: a REST API and a try-it page."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from mhan.batch.process import prepare_process
from mhan.cli.options import add_model, add_store, open_predictor
from mhan.errors import MhanError, import_extra

if TYPE_CHECKING:
    from fastapi import FastAPI

EXAMPLE = """mhan serve news-model
curl localhost:8000/v1/predict --json '{"documents": [{"text": "Der FC Basel gewinnt."}]}'"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1, this machine only)"
    )
    parser.add_argument("--port", type=_port, default=8000, help="0 takes any free one (default: 8000)")
    parser.add_argument(
        "--token",
        help="require `Authorization: Bearer TOKEN` (default: MHAN_TOKEN, which `ps` does not show)",
    )
    parser.add_argument(
        "--reload", action="store_true", help="take up a new model when the folder is replaced"
    )
    add_store(parser, "keep answers in this file, and serve the review page")
    parser.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a name under which other machines reach the store; repeat it for several",
    )


def run(args: argparse.Namespace) -> None:
    prepare_process()
    token = os.environ.get("MHAN_TOKEN") if args.token is None else args.token
    if token is not None and not (token.isascii() and token.isprintable() and token.split() == [token]):
        raise MhanError("the token (--token or MHAN_TOKEN) must be ASCII without spaces, and not empty")
    for package in ("fastapi", "uvicorn", "prometheus_client"):
        import_extra(package, "serve")
    from mhan.server.listening import serve
    from mhan.server.writing import is_loopback

    if args.store and token is None and (args.allow_host or not is_loopback(args.host)):
        raise MhanError(
            "other machines could read and write the store; set MHAN_TOKEN, or serve on 127.0.0.1"
        )
    serve(_create_app(args, token), args.host, args.port, guarded=token is not None)


def _create_app(args: argparse.Namespace, token: str | None) -> "FastAPI":
    """Load the model into an app. Nothing else keeps the model, so a reload frees it."""
    from mhan.io.store import Store
    from mhan.runtime.folded import can_fold
    from mhan.server.answers import warm_up
    from mhan.server.app import create_app
    from mhan.server.reloading import Watcher
    from mhan.system.cores import usable_cores

    folder = Path(args.model).expanduser()
    if args.reload and not folder.exists():
        raise MhanError(f"{args.model}: no such folder; --reload watches a model on disk")
    store = Store(args.store.expanduser()) if args.store else None
    watcher = Watcher(folder) if args.reload else None
    predictor = (watcher and watcher.new_predictor()) or open_predictor(args.model)
    warm_up(predictor)
    # A network in torch and a transformer have threads or a GPU of their own.
    settings = predictor.model.spec.config.model
    processes = usable_cores() - 1 if can_fold(settings) and not settings.transformer else 0
    hosts = [args.host, *args.allow_host]
    return create_app(
        predictor,
        token,
        processes=processes,
        watcher=watcher,
        store=store,
        hosts=hosts,
        spot_checks=args.spot_checks,
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
