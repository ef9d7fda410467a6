"""A model may come from anywhere. With any array edited and the checksums redone, it is refused or it
works."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from helpers import quick, sample
from made_up import articles

import mhan
from mhan.storage import folder
from mhan.system import arrays

HERE = Path(__file__).parent
MODELS = [
    "format-1/dense",
    "format-1/recurrent",
    *(f"format-3/{name}" for name in ("combined", "lent", "accurate", "short")),
    "format-4/edited",
]
TEXTS = [row["text"] for row in (sample("en", "test")[0], sample("zh", "test")[0], *articles(1, 0))] + [
    "A goal."
]


def with_value(value):
    def edit(array, generator):
        limits = np.iinfo(array.dtype) if array.dtype.kind in "iu" else None
        edited = array.flatten()
        if edited.size and array.dtype != bool:
            places = generator.choice([slice(None), generator.randrange(edited.size), -1])
            edited[places] = value if limits is None else limits.max if value > 0 else limits.min
        return edited.reshape(array.shape)

    return edit


EDITS = [
    with_value(np.nan),
    with_value(60_000.0),
    with_value(-60_000.0),
    lambda array, _: array[..., :-1] if array.ndim else array[None],
    lambda array, _: array[:0] if array.ndim else array[None],
    lambda array, _: np.flip(array).copy(),
    lambda array, _: array.astype(np.int64 if array.dtype.kind == "f" else np.float32),
]


def with_array(files, name, group):
    manifest = json.loads(files[folder.MANIFEST])
    del manifest["checksum"]
    manifest["checksums"][name] = arrays.checksum(content := arrays.to_bytes(group))
    manifest["checksum"] = folder._manifest_checksum(manifest)
    return files | {name: content, folder.MANIFEST: json.dumps(manifest).encode()}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", [*MODELS, "tree"])
def test_no_edit_of_an_array_ends_in_a_crash_or_a_traceback(name):
    model = (
        quick(articles(600, 0, tags=True), model__solver="tree") if name == "tree" else mhan.load(HERE / name)
    )
    files, generator, refused = folder.model_files(model._stored), random.Random(name), []
    rows = [{"text": text, "lang": lang} for text in TEXTS for lang in model.languages]
    for file in (file for file in files if file.endswith(".safetensors")):
        group = arrays.from_bytes(files[file])
        for key, array in sorted(group.items()):
            edited = with_array(
                files, file, group | {key: np.ascontiguousarray(generator.choice(EDITS)(array, generator))}
            )
            print(file, key)
            try:
                opened = mhan.Model(folder.model_from_files(edited))
                opened.predict(rows, auto=bool(model.metrics.get("calibration")))
            except mhan.MhanError:
                refused.append(key)
    assert len(refused) > 10
