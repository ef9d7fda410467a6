"""Articles of made-up words. Each subject has words of its own, and some articles have few of them."""

from functools import cache

import numpy as np

from mhan.embeddings.embedding import Table, unit_rows
from mhan.embeddings.subwords import SubwordEmbedding, learn_subwords

SUBJECTS = ["arts", "money", "sport", "state", "health"]
WORDS = np.array(
    ["".join(letters) for letters in np.random.default_rng(0).choice(list("bcdfgklmnaeiou"), (480, 7))]
)
COMMON, CLUES = WORDS[:80], WORDS[80:].reshape(2, len(SUBJECTS), -1)


def articles(count, seed, lang="en", subjects=range(4), era=0, tags=False):
    """Another `era` has other words for each subject. With `tags`, an article has up to two subjects."""
    generator, rows = np.random.default_rng(seed), []
    for number in range(count):
        chosen = generator.choice(subjects, generator.integers(3) if tags else 1, replace=False)
        clues = [
            word for each in chosen for word in generator.choice(CLUES[era, each], generator.integers(1, 9))
        ]
        words = [*clues, *generator.choice(CLUES[0, :4].ravel(), 2), *generator.choice(COMMON, 20)]
        text, labels = " ".join(generator.permutation(words)), [SUBJECTS[each] for each in chosen]
        rows.append({"id": f"{lang}{seed}-{number}", "lang": lang, "text": text, "labels": labels})
    return rows


@cache
def shared_table():
    """Vectors for all languages, which all have these words. Those of one subject lie together."""
    learnt = learn_subwords(
        [row["text"] for row in articles(500, 10, subjects=range(5))], size=1500, width=64, seed=0
    )
    vectors = unit_rows(learnt.table[:])
    for subject, words in enumerate(CLUES[0].tolist()):
        vectors[learnt.encode(words).ids, subject] += 2
    return SubwordEmbedding(learnt.pieces, Table.quantise(unit_rows(vectors)))
