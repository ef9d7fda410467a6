"""What `train`, `extend`, `distil` and `demo` have in common."""

import argparse
import logging
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mhan.cli.options import add_files, named_columns
from mhan.cli.paths import config_files, input_files
from mhan.system.outputs import check_output

if TYPE_CHECKING:
    from mhan.config.schema import Config
    from mhan.model import TrainedModel

_HEAD_BYTES = 1024
_PART = re.compile(r"[0-9a-f]{32}|\..+\.partial")

logger = logging.getLogger(__name__)


def add_training(
    parser: argparse.ArgumentParser, files: str = "a CONFIG.yaml, or files of labelled documents"
) -> None:
    add_files(parser, files)
    parser.add_argument("--out", required=True, metavar="MODEL", help="the folder for the new model")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a config key; repeat it for several",
    )
    parser.add_argument("--resume", action="store_true", help="go on from where the same command stopped")
    parser.add_argument("--overwrite", action="store_true", help="replace the model in --out")


def config_from(
    args: argparse.Namespace, base: "TrainedModel | None" = None, teacher: "TrainedModel | None" = None
) -> "Config":
    from mhan.config.loading import is_config_file, parse_overrides
    from mhan.corpus.configuring import config_source, configure, configure_student
    from mhan.errors import MhanError

    if args.lang and is_config_file(args.files[0]):
        raise MhanError(
            f"--lang is for bare files; in {args.files[0]}, put them under `languages: {{{args.lang}: …}}`"
        )
    flags: Mapping[str, Any] = {
        "label_set": args.label_set,
        **{f"columns.{field}": names for field, names in named_columns(args).items()},
        **{key: getattr(args, key) for key in ("label_separator", "encoding", "delimiter", "sheet", "query")},
    }
    overrides = {key: value for key, value in flags.items() if value is not None} | parse_overrides(args.set)
    source = config_source(args.files, args.lang)
    return configure_student(source, overrides, teacher) if teacher else configure(source, overrides, base)


def run_training(
    operation: "Callable[..., TrainedModel]", config: "Config", args: argparse.Namespace
) -> None:
    train_and_save(
        operation, config, args.out, overwrite=args.overwrite, resume=args.resume, inputs=input_files(args)
    )


def train_and_save(
    operation: "Callable[..., TrainedModel]",
    config: "Config",
    out: str,
    *,
    overwrite: bool,
    resume: bool = False,
    inputs: Iterable[Path] = (),
) -> "TrainedModel":
    """Claim `out`, run the operation on the config, save its model and print the scores."""
    from mhan.report.description import model_card
    from mhan.report.tables import print_training
    from mhan.storage.destination import claim, model_folder
    from mhan.training.cluster import is_first_process
    from mhan.training.job import checkpoint_path, parts_path

    folder = model_folder(out)
    checkpoint = checkpoint_path(folder)
    with ExitStack() as stack:
        if is_first_process():
            destination = stack.enter_context(
                claim(out, overwrite=overwrite, inputs=chain(inputs, config_files(config)))
            )
            check_output(parts_path(checkpoint), is_ours=_holds_only_parts)
            if checkpoint.exists() and not resume:
                check_output(checkpoint, is_ours=_is_checkpoint)
                logger.warning(
                    "%s is of a run that stopped, and will be replaced; --resume goes on from it", checkpoint
                )
        else:
            logging.getLogger("mhan").setLevel(logging.ERROR)
        if resume and checkpoint.is_file():
            from mhan.training.checkpoints import resumed_config

            config = resumed_config(config, checkpoint)
        model = operation(config, out=folder, resume=resume)
        if not is_first_process():
            raise SystemExit(0)
        destination.save(model, model_card(model))
        if _is_checkpoint(checkpoint):
            checkpoint.unlink()
        shutil.rmtree(parts_path(checkpoint), ignore_errors=True)
    print_training(model.metrics)
    logger.info("Saved the model in %s", out)
    return model


def _is_checkpoint(path: Path) -> bool:
    """A checkpoint is its own receipt: it is torch's zip of a dict, whose first key is `identity`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return re.match(rb"(?s)PK.*data\.pkl.*identity", file.read(_HEAD_BYTES)) is not None


def _holds_only_parts(folder: Path) -> bool:
    """Finished parts of a run are in folders named after a hash, beside the checkpoints of later phases."""
    return folder.is_dir() and all(
        _PART.fullmatch(path.name) or _is_checkpoint(path) for path in folder.iterdir()
    )
