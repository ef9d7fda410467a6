"""Each label's strongest words in each language, over a stream of explanations."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from mhan.report.explanation_card import evidence_keys
from mhan.runtime.results import Evidence, Explanation
from mhan.text.words import MAX_WORD

# When all labels together hold this many words, each label forgets the weaker half of its words.
KEPT_WORDS = 1_000_000


@dataclass
class _Tally:
    name: str | None = None
    documents: int = 0
    sums: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    found_in: Counter[str] = field(default_factory=Counter)

    def add(self, text: str, evidence: list[Evidence]) -> None:
        words = [
            unicodedata.normalize("NFC", text[start:end][:MAX_WORD]).lower() for start, end, _ in evidence
        ]
        for word, (*_, score) in zip(words, evidence, strict=True):
            self.sums[word] += score
        self.found_in.update(set(words))
        self.documents += 1

    def halve(self) -> None:
        for word in sorted(self.sums, key=lambda word: abs(self.sums[word]))[: len(self.sums) // 2]:
            del self.sums[word], self.found_in[word]

    def strongest(self, count: int) -> list[dict[str, Any]]:
        best = sorted(self.sums, key=lambda word: -self.sums[word])[:count]
        return [
            {"word": word, "score": score, "documents": self.found_in[word]}
            for word in best
            if (score := round(self.sums[word] / self.documents, 6)) > 0
        ]


def top_words(explanations: Iterable[Explanation], count: int) -> list[dict[str, Any]]:
    """Rank each label's words by their mean evidence over the documents that were explained for it."""
    tallies: defaultdict[tuple[str | None, str | None, str], _Tally] = defaultdict(_Tally)
    kept = 0
    for explanation in explanations:
        for key, (label_set, label) in evidence_keys(explanation).items():
            tally = tallies[explanation.lang, label_set, label]
            kept -= len(tally.sums)
            tally.add(explanation.text, explanation.evidence[key])
            kept += len(tally.sums)
            tally.name = tally.name or (explanation.names or {}).get(label)
        if kept > KEPT_WORDS:
            for tally in tallies.values():
                tally.halve()
            kept = sum(len(tally.sums) for tally in tallies.values())
    return [
        {
            "lang": lang,
            "label_set": label_set,
            "label": label,
            **({"name": tally.name} if tally.name else {}),
            "documents": tally.documents,
            "words": tally.strongest(count),
        }
        for (lang, label_set, label), tally in sorted(tallies.items())
    ]
