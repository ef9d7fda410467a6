"""py3langid's model of languages, applied to many texts at once.

It is naive Bayes over n-grams of bytes, which an automaton finds. The library walks that in Python.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np

from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import Floats, Ints, as_addends, bounds, segment_sum, tally
from mhan.system.arrays import Arrays, read_cached, write_cached

_ARRAYS = ("nb_ptc", "nb_pc", "tk_nextmove", "tk_output", "tk_row")
# So many texts take a step in turn, so that none waits for memory.
_ABREAST = 16
# Below this, `exp` gives floats so small that arithmetic on them is slow.
_LEAST_SCORE = -60


class Detector:
    """`columns` numbers the languages."""

    def __init__(self, arrays: Arrays) -> None:
        self._automaton = arrays["tk_nextmove"], arrays["tk_row"], arrays["tk_output"].astype(np.int32)
        self._weights, self._priors = as_addends(arrays["nb_ptc"]), arrays["nb_pc"]
        self.languages = arrays["nb_classes"].tobytes().decode().split()
        self.columns = {lang: self.languages.index(lang) for lang in self.languages}
        # A language with two scripts has two classes.
        self._repeats = [
            pair for pair in enumerate(map(self.columns.get, self.languages)) if pair[0] != pair[1]
        ]

    def chances(self, texts: Sequence[str]) -> Floats:
        """The probability of each language, (texts, columns)."""
        encoded = [
            unicodedata.normalize("NFC", own.lower() if own.isupper() else own).encode(errors="surrogatepass")
            for own in texts
        ]
        sizes = np.fromiter(map(len, encoded), np.int64, len(texts))
        data = np.frombuffer(b"".join(encoded), np.uint8)
        features, counts, lengths = tally(*_find_ngrams(data, bounds(sizes), *self._automaton))
        scores = segment_sum(self._weights, lengths, features, np.log1p(counts)) + self._priors
        scores *= ((lengths > 0) / np.sqrt(np.maximum(sizes, 1))).astype(np.float32)[:, None]
        chances = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), _LEAST_SCORE))
        chances /= chances.sum(axis=1, keepdims=True)
        for repeat, first in self._repeats:
            chances[:, first] += chances[:, repeat]
            chances[:, repeat] = 0
        return chances


@cache
def detector() -> Detector:
    """py3langid takes half a second to decompress its model, so the cache keeps it unpacked."""
    import py3langid
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    name = f"py3langid-{py3langid.__version__}"
    if (arrays := read_cached("languages", name)) is None:
        packed = LanguageIdentifier.from_model_file(MODEL_FILE)
        arrays = {part: np.array(getattr(packed, part)) for part in _ARRAYS}
        arrays["nb_classes"] = np.frombuffer(" ".join(packed.nb_classes).encode(), np.uint8)
        write_cached("languages", name, arrays)
    return Detector(arrays)


@kernel
def _find_ngrams(data: Ints, edges: Ints, moves: Ints, rows: Ints, outputs: Ints) -> tuple[Ints, Ints]:
    """The features of all texts, and how many each has. `moves` has a row of 256 for each of `rows`."""
    texts, starts, ends = len(edges) - 1, edges[:-1], edges[1:]
    states, own_rows = np.empty(len(data), np.uint32), np.zeros(texts, np.uint32)
    own_rows[:] = rows[0]
    for first in range(0, texts, _ABREAST):
        end, longest = min(first + _ABREAST, texts), 0
        for text in range(first, end):
            longest = max(longest, edges[text + 1] - edges[text])
        for step in range(longest):
            for text in range(first, end):
                own = np.uint64(text)
                place = starts[own] + step
                if place < ends[own]:
                    state = moves[np.uint64(own_rows[own] << 8 | data[np.uint64(place)])]
                    states[np.uint64(place)], own_rows[own] = state, rows[state]
    features, counts, size = np.empty(len(data) + 1, np.int64), np.empty(texts, np.int64), 0
    for text in range(texts):
        before = size
        for place in range(starts[text], ends[text]):
            features[np.uint64(size)] = feature = outputs[states[np.uint64(place)]]
            size += feature >= 0
        counts[text] = size - before
    return features[:size], counts
