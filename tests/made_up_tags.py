"""An archive of made-up words, in which each tag has a name and a few words of its own."""

import numpy as np

LABELS = 1100
WORDS = np.array(
    ["".join(letters) for letters in np.random.default_rng(0).choice(list("bcdfghklmnaeiou"), (4 * 1200, 8))]
)
NAMES, CLUES = WORDS[:1200], WORDS[1200:].reshape(-1, 3)


def archive(count, seed, labels=range(LABELS), lang="en"):
    generator, rows = np.random.default_rng(seed), []
    for number in range(count):
        chosen = [labels[number % len(labels)], generator.choice(labels)]
        words = [
            *generator.choice(CLUES[chosen[0]], 2),
            NAMES[chosen[1]],
            *generator.choice(CLUES.ravel(), 3),
        ]
        rows.append(
            {
                "text": " ".join(generator.permutation(words)),
                "lang": lang,
                "labels": [*map(str, NAMES[chosen])],
            }
        )
    return rows


def micro_f1(model, rows):
    return model.evaluate(rows)["results"][0]["micro_f1"]
