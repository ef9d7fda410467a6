"""Turn hashed terms back into words that a reader knows, from documents that have them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from mhan.data.document import Document
from mhan.kernels.ragged import Floats, Ints
from mhan.runtime.terms import OPENING_CHARACTERS, term_counts
from mhan.text.highlights import whole_words

_MOST_DOCUMENTS, _MOST_PHRASES = 60, 8
# Without spaces, an unknown name is cut into many short words, so characters count too.
_MOST_WORDS, _MOST_CHARACTERS = 3, 6
# A phrase in a title counts as so many in a text.
_TITLE_COUNT = 3


def telling_phrases(documents: Sequence[Document], lang: str, terms: Ints, weights: Floats) -> list[str]:
    """The phrases whose `terms` weigh most, the best first. Each adds terms that the earlier ones lack."""
    counts: Counter[str] = Counter()
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for document in documents[:: max(len(documents) // _MOST_DOCUMENTS, 1)]:
        for text, count in ((document.title, _TITLE_COUNT), (document.text[:OPENING_CHARACTERS], 1)):
            for key, phrase in {phrase.lower(): phrase for phrase in _phrases(text, lang)}.items():
                counts[key] += count
                spellings[key][phrase] += 1
    keys = [key for key in counts if spellings[key].total() > 1]
    if not keys:
        return []
    has_term = np.concatenate([part[:, terms].toarray() > 0 for part in term_counts(map(Document, keys))])
    frequencies, phrases, is_used = (
        np.array([counts[key] for key in keys]),
        list[str](),
        np.zeros(len(terms), bool),
    )
    scores = (has_term @ np.sqrt(weights)) * frequencies
    for place in np.lexsort(([len(key) for key in keys], -scores)):
        if scores[place] > 0 and len(phrases) < _MOST_PHRASES and not (has_term[place] & is_used).any():
            phrases.append(spellings[keys[place]].most_common(1)[0][0])
            is_used |= has_term[place]
    return phrases


def _phrases(text: str, lang: str) -> list[str]:
    """Runs of words that only spaces part."""
    spans = [(start, end) for start, end in whole_words(text, lang) if any(map(str.isalnum, text[start:end]))]
    phrases = []
    for first, (start, end) in enumerate(spans):
        phrases.append(text[start:end])
        for words, (next_start, next_end) in enumerate(spans[first + 1 : first + _MOST_CHARACTERS], 2):
            is_long = words > _MOST_WORDS and next_end - start > _MOST_CHARACTERS
            if is_long or text[end:next_start] not in ("", " "):
                break
            end = next_end
            phrases.append(text[start:end])
    return phrases
