"""Train fastText's skip-gram vectors on a corpus."""

import logging
import random
import tempfile
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np

from mhan.embeddings.fasttext_binary import MAX_BUCKETS, from_input_matrix
from mhan.embeddings.ngrams import NgramHasher
from mhan.embeddings.word_counts import WordCounts
from mhan.embeddings.words import WordEmbedding, split_run
from mhan.errors import MhanError
from mhan.system.files import temporary_folder

_MAX_WORDS = 200_000
_SHORTEST, _LONGEST = 3, 6
# A small corpus is read more often, up to this many words in all.
_WORDS_TO_SEE = 2_000_000
_FEWEST_EPOCHS, _MOST_EPOCHS = 5, 25
# fastText looks for ever for a negative example when it has only one word.
_FEWEST_WORDS = 2

logger = logging.getLogger(__name__)


def train_vectors(
    texts: Iterable[str],
    *,
    width: int = 100,
    seed: int = 0,
    threads: int = 1,
    epochs: int | None = None,
    allow_one_document: bool = False,
) -> WordEmbedding:
    """Vectors for the lower-cased words of `texts`. With one thread, the same seed gives the same vectors.

    A word that only one document has is left out. If that leaves too few, `allow_one_document` keeps all.
    The rarest word kept, the number of buckets and, unless given, the epochs follow the corpus's size.
    """
    import fasttext

    with temporary_folder() as folder:
        corpus = folder / "corpus.txt"
        counts = _write_corpus(texts, corpus, seed, allow_one_document)
        if len(counts) < _FEWEST_WORDS:
            raise MhanError(
                f"{len(counts)} word(s) occur in more than one document, too few to train vectors on; "
                "give more documents, or cut a long text into several"
            )
        total = counts.total()
        second_commonest = counts.most_common(2)[1][1]
        min_count = min(1 if total < 100_000 else 2 if total < 5_000_000 else 5, second_commonest)
        buckets = min(1000 + 20 * len(counts), MAX_BUCKETS)
        try:
            model = fasttext.train_unsupervised(
                str(corpus),
                model="skipgram",
                dim=width,
                epoch=epochs or min(max(_WORDS_TO_SEE // total, _FEWEST_EPOCHS), _MOST_EPOCHS),
                minCount=min_count,
                minn=_SHORTEST,
                maxn=_LONGEST,
                bucket=buckets,
                # At the usual 1e-4, every word of a small corpus is frequent enough to be skipped.
                t=max(1e-4, 10 / total),
                # No word starts with a space, so none is taken for a label.
                label=" ",
                thread=max(threads, 1),
                verbose=0,
            )
        except RuntimeError as error:
            raise MhanError(
                f"fastText could not train on these documents ({error}); try another seed"
            ) from None

    words, matrix = model.get_words(), model.get_input_matrix()
    rows = {word: row for row, word in enumerate(words[:_MAX_WORDS]) if word != "</s>"}
    # Skip-gram vectors share one large component, which makes all words look alike. A word's vector is
    # a mean of rows, so moving every row centres the words that are composed later too.
    sample = list(rows)[:: 1 + len(rows) // 2000]
    matrix = matrix - np.mean([matrix[model.get_subwords(word)[1]].mean(axis=0) for word in sample], axis=0)
    hasher = NgramHasher(_SHORTEST, _LONGEST, buckets, lowercase=True)
    return from_input_matrix(lambda start, stop: matrix[start:stop], len(words), width, rows, hasher)


def _write_corpus(texts: Iterable[str], path: Path, seed: int, allow_one_document: bool) -> Counter[str]:
    """Write each text as a line of its lower-cased words that other texts have too, and count those.

    fastText reads the lines in order, and exports are often sorted by topic, so they are shuffled.
    """

    @lru_cache(maxsize=1 << 18)
    def words_of(run: str) -> list[str]:
        return [word.lower() for word in split_run(run)]

    counted, starts = WordCounts(), []
    with tempfile.TemporaryFile() as in_order, path.open("wb") as shuffled:
        for text in texts:
            if words := [word for run in text.split() for word in words_of(run)]:
                counted.add_document(words)
                starts.append(in_order.tell())
                in_order.write(" ".join(words).encode() + b"\n")
        random.Random(seed).shuffle(starts)
        counts = counted.shared()
        if allow_one_document and len(counts) < _FEWEST_WORDS <= len(counted.counts):
            logger.warning("the documents have hardly a word in common, so the vectors list all their words")
            counts = counted.counts
        for start in starts:
            in_order.seek(start)
            words = in_order.readline().decode().split()
            shuffled.write(" ".join(word for word in words if word in counts).encode() + b"\n")
    return counts
