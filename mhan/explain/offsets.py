"""A model reads a document without its web addresses, and its explanation shows the text as written."""

from dataclasses import replace
from typing import TypeVar

from mhan.data.document import Document
from mhan.runtime.results import Evidence, Explanation, Sentence, Word
from mhan.text.addresses import kept_places

Span = TypeVar("Span", Evidence, Sentence, Word)


def in_written_text(explanation: Explanation, document: Document) -> Explanation:
    """Move the explanation of `document.without_addresses()` to the text of `document`."""
    if explanation.text == document.full_text:
        return explanation
    text_start = len(document.full_text) - len(document.text)
    places = kept_places(document.title)
    # The line break after the title.
    places += [text_start - 1] if places else []
    places += [text_start + place for place in kept_places(document.text)]

    def moved(span: Span) -> Span:
        return span._replace(start=places[span.start], end=places[span.end - 1] + 1)

    sentences = [
        moved(sentence)._replace(words=list(map(moved, sentence.words))) for sentence in explanation.sentences
    ]
    evidence = {label: list(map(moved, words)) for label, words in explanation.evidence.items()}
    return replace(explanation, text=document.full_text, sentences=sentences, evidence=evidence)
