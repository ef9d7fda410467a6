"""The command: `python -m data_prep NAME --out DIR [--source PATH]`."""

import argparse
import logging
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from data_prep.recipes import RECIPES
from mhan.errors import MhanError, did_you_mean


def prepare(name: str, out: Path, source: Path | None = None) -> None:
    """Run the recipe `name`, on a download unless `source` is given."""
    if name not in RECIPES:
        raise MhanError(f'no recipe is named "{name}"; {did_you_mean(name, RECIPES)}')
    recipe = RECIPES[name]
    folder = out / (recipe.folder or name)
    if source:
        if not source.is_dir():
            raise MhanError(
                f"{source}: not a folder; --source takes the folder that holds the files, unpacked"
            )
        recipe.build(recipe.upstream.locate(source) if recipe.upstream else source, folder)
    elif recipe.upstream:
        with tempfile.TemporaryDirectory() as download:
            recipe.upstream.download(Path(download))
            recipe.build(Path(download), folder)
    elif recipe.derived_from:
        for other in recipe.derived_from:
            if not (out / other / "config.yaml").exists():
                prepare(other, out)
        recipe.build(out, folder)
    else:
        raise MhanError(f"{name} cannot be downloaded; pass the folder with your copy as --source")
    print(f"{name}: {recipe.summary}")
    print(f"  Folder:  {folder}\n  Licence: {recipe.licence}\n  Cite:    {recipe.citation}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m data_prep",
        description="Download a public corpus, check it, and write it as JSON Lines with a config.",
        epilog="recipes:\n" + "\n".join(f"  {name:18}{recipe.summary}" for name, recipe in RECIPES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", metavar="NAME", help="one of the recipes below")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder of all corpora")
    parser.add_argument("--source", type=Path, metavar="PATH", help="a local copy to use, not a download")
    arguments = parser.parse_args(argv)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        prepare(arguments.name, arguments.out, arguments.source)
    except (MhanError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
