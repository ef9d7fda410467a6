"""The few words to show a reader for a label, without words such as "the" and "is".

No language needs a list of stop words: in all of them such words are the shortest and the commonest.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mhan.embeddings.embedding import Embedding
from mhan.kernels.ragged import Floats, owners
from mhan.runtime.results import Evidence
from mhan.text.highlights import whole_words

# Up to this share of running text is function words.
_FUNCTION_WORD_SHARE = 0.5
# A word that is in more than this share of the texts, and more than this many, tells none of them apart.
_WIDESPREAD_SHARE, _WIDESPREAD_TEXTS = 0.25, 2


class KeyWords:
    """Chooses words for documents in one language. `texts` are those that will be read side by side."""

    def __init__(self, lang: str, embedding: Embedding, texts: Sequence[str]) -> None:
        self._embedding, found_in = embedding, Counter[str]()
        for text in texts:
            found_in.update({text[start:end].lower() for start, end in whole_words(text, lang)})
        most = max(_WIDESPREAD_TEXTS, _WIDESPREAD_SHARE * len(texts))
        self._widespread = {word for word, count in found_in.items() if count > most}

    def __call__(self, text: str, evidence: Sequence[Evidence]) -> list[str]:
        """List the words that speak for a label, each once. `evidence` has every word, strongest first."""
        scored = [(text[start:end], score) for start, end, score in evidence]
        scored = [(word, score) for word, score in scored if any(map(str.isalnum, word))]
        if not scored:
            return []
        rarities = self._rarities([word for word, _ in scored])
        are_rare = rarities >= np.quantile(rarities, _FUNCTION_WORD_SHARE, method="higher")
        chosen: dict[str, str] = {}
        for (word, score), is_rare in zip(scored, are_rare, strict=True):
            if score > 0 and is_rare and word.lower() not in self._widespread:
                chosen.setdefault(word.lower(), word)
        return list(chosen.values())

    def _rarities(self, words: list[str]) -> Floats:
        """Add each word's length to the log of its tokens' ranks. Both grow as a word gets rarer (Zipf's
        laws), and a vocabulary lists its commonest tokens first."""
        spellings = [*words, *map(str.lower, words)]
        tokens = self._embedding.encode(spellings)
        log_ranks = np.bincount(owners(tokens.counts), np.log1p(tokens.ids), len(spellings))
        # A capital makes "The" look rare, and its lack does the same to a name.
        return log_ranks.reshape(2, -1).min(axis=0) + [len(word) for word in words]
