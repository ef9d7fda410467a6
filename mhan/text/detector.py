"""py3langid's naive Bayes model, unpacked once into the cache and scored with whole-array steps."""

import contextlib
import importlib.util
import threading
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from mhan.errors import MhanError
from mhan.files import cache_folder, replacing

PREFIX_CHARACTERS = 400


class Detector:
    """Read-only once made, so threads can share it. `record` is what `_unpack` gives."""

    def __init__(self, record: NDArray[Any]) -> None:
        self._moves = record["moves"][0]
        self._row_start = record["row_start"][0]
        self._feature = record["feature"][0]
        self._priors = record["priors"][0]
        self._costs = record["costs"][0]
        self._cost_unit = float(record["cost_unit"][0])
        self._longest = int(record["longest"][0])
        self.languages: list[str] = record["languages"][0].tolist()

    def likely_languages(self, text: str) -> dict[str, float]:
        """The probability of each language that has a chance; nothing for a text without letters."""
        text = text.lstrip()[:PREFIX_CHARACTERS]
        if not any(map(str.isalpha, text)):
            return {}
        text = unicodedata.normalize("NFC", text.lower() if text.isupper() else text)
        data = np.frombuffer(text.encode(errors="replace"), np.uint8).astype(np.uint32)
        # The automaton finds byte n-grams, so a state depends on the last few bytes alone.
        states = self._moves.take(self._row_start[0] + data)
        for _ in range(self._longest - 1):
            states[1:] = self._moves.take(self._row_start.take(states[:-1]) + data[1:])
        found = self._feature.take(states)
        features, counts = np.unique(found[found >= 0], return_counts=True)
        if not len(features):
            return {}
        costs = np.log1p(counts, dtype=np.float32) @ self._costs.take(features, axis=0).astype(np.float32)
        scores = (self._priors - self._cost_unit * costs) / len(data) ** 0.5
        odds = np.exp(scores - scores.max())
        likely = np.flatnonzero(odds > 0.001)
        chances: dict[str, float] = {}
        for index, chance in zip(likely.tolist(), (odds[likely] / odds.sum()).tolist(), strict=True):
            lang = self.languages[index]  # a language with two scripts has two columns
            chances[lang] = chances.get(lang, 0.0) + chance
        return chances


_lock = threading.Lock()
_detector: Detector | None = None


def load_detector() -> Detector:
    global _detector
    if _detector is None:
        with _lock:
            _detector = _detector or Detector(cached_record())
    return _detector


def cached_record() -> NDArray[Any]:
    """The model's arrays, mapped from the cache, which is written first if it is absent or damaged."""
    spec = importlib.util.find_spec("py3langid")
    assert spec and spec.origin
    packed = Path(spec.origin).parent / "data" / "model.npz.xz"
    path = cache_folder("languages") / f"detector-1-{xxhash.xxh3_64_hexdigest(packed.read_bytes())}.npy"
    # NumPy raises many kinds of error on a damaged header.
    with contextlib.suppress(Exception):
        record = np.asarray(np.load(path, mmap_mode="r"))
        if record["checksum"][0] == _checksum(record):
            return record
    record = _unpack(packed)
    # A cache that cannot be written only costs time.
    with contextlib.suppress(OSError, MhanError), replacing(path) as partial, partial.open("wb") as file:
        np.save(file, record)
    return record


def _checksum(record: NDArray[Any]) -> int:
    return xxhash.xxh3_64_intdigest(record.view(np.uint8)[8:].data, seed=_layout_seed(record))


def _layout_seed(record: NDArray[Any]) -> int:
    return xxhash.xxh3_64_intdigest(str(record.dtype.descr).encode())


def _unpack(packed: Path) -> NDArray[Any]:
    """One record that holds every array. `costs` (features, languages) are 8-bit negative log chances."""
    from py3langid.modelio import load_model

    log_chances, priors, languages, moves, rows, feature = load_model(packed)
    costs = -log_chances.astype(np.float32)
    cost_unit = costs.max() / 255
    arrays = {
        "checksum": np.uint64(0),
        "longest": np.int32(_longest_ngram(np.reshape(moves, (-1, 256)), np.asarray(rows))),
        "cost_unit": np.float32(cost_unit),
        "moves": np.asarray(moves, np.uint32),
        "row_start": np.asarray(rows, np.uint32) * 256,
        "feature": np.asarray(feature, np.int32),
        "priors": np.asarray(priors, np.float32),
        "languages": np.array(languages),
        "costs": np.rint(costs / cost_unit).astype(np.uint8),
    }
    record = np.zeros(1, np.dtype([(name, a.dtype, a.shape) for name, a in arrays.items()], align=True))
    for name, array in arrays.items():
        record[name][0] = array
    record["checksum"][0] = _checksum(record)
    return record


def _longest_ngram(moves: NDArray[Any], rows: NDArray[Any]) -> int:
    """How many bytes the automaton needs to reach its farthest state. moves (rows, 256), rows (states,)."""
    reached = np.zeros(len(rows), bool)
    reached[0] = True
    for depth in range(len(rows)):
        before = reached.sum()
        reached[moves[np.unique(rows[reached])]] = True
        if reached.sum() == before:
            return depth
    return len(rows)
