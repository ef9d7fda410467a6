"""Match what a person typed into a review queue with the labels of a model."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher, get_close_matches

from mhan.data.label_checks import plain_spelling
from mhan.data.label_set import LabelSet
from mhan.errors import MhanError

# Besides a label, an answer may be "not LABEL", that no label applies, or "new: LABEL".
NEGATION, NO_LABEL, NEW = "not ", "(none)", "new:"

_OTHER_SEPARATORS = re.compile("[,|\n،؛，；、]")
# How alike a typo and a label are as a whole, and in the words that differ.
_WHOLE_LIKENESS, _WORD_LIKENESS = 0.8, 0.6

logger = logging.getLogger(__name__)


def negated(answer: str) -> str | None:
    """Give LABEL if the answer is `not LABEL`."""
    return answer[len(NEGATION) :].strip() if answer.lower().startswith(NEGATION) else None


def resolve_answers(answers: Sequence[str], label_set: LabelSet, place: str) -> tuple[str, ...]:
    """Spell the answers as the model does. The reader has split their cell at every semicolon."""
    if all(answer in label_set or answer.removeprefix(NEGATION) in label_set for answer in answers):
        return tuple(answers)
    return tuple(dict.fromkeys(_Matcher(label_set, place).resolve(answers)))


def as_truth(answers: Sequence[str], label_set: LabelSet, *, reviewed: bool) -> tuple[str, ...]:
    """Give the labels to score against. An answer that only rejects labels says that none fits."""
    if all(answer in label_set for answer in answers):
        return tuple(answers)
    spelt = _Matcher(label_set, None).resolve(answers) if reviewed else answers
    labels = tuple(answer for answer in spelt if answer in label_set or not _rejects(answer, label_set))
    return labels or (() if label_set.may_be_empty else (NO_LABEL,))


def _rejects(answer: str, label_set: LabelSet) -> bool:
    return answer == NO_LABEL or bool((label := negated(answer)) and label_set.has_or_had(label))


class _Matcher:
    """`place` is where answers that will be learnt were read. Without one, no answer is questioned."""

    def __init__(self, label_set: LabelSet, place: str | None) -> None:
        self._label_set, self._place = label_set, place
        spellings = label_set.spellings()
        self._names = [name for column in label_set.columns.values() for name in spellings[column]]
        self._labels_by_key = defaultdict(set)
        for label, column in label_set.columns.items():
            for name in (label, *spellings[column]):
                self._labels_by_key[_key(name)].add(label)

    def resolve(self, answers: Sequence[str]) -> Iterator[str]:
        start = 0
        while start < len(answers):
            # The longest run of answers that spells a label, such as "Film; TV", is that label.
            for end in range(len(answers), start, -1):
                if known := self._known("; ".join(answers[start:end])):
                    yield known
                    break
            else:
                parts = [self._known(part.strip()) for part in _OTHER_SEPARATORS.split(answers[start])]
                yield from filter(None, parts) if all(parts) else [self._new(answers[start])]
            start = end

    def _known(self, answer: str) -> str | None:
        if self._label_set.has_or_had(answer):
            return answer
        if len(labels := self._labels_by_key.get(_key(answer), ())) == 1:
            return min(labels)
        if (label := negated(answer)) and (rejected := self._known(label)):
            return NEGATION + rejected
        return NO_LABEL if answer.lower() == NO_LABEL else None

    def _new(self, answer: str) -> str:
        """Refuse what may be a typo, since it would become a label for good."""
        if answer.lower().startswith(NEW) and (confirmed := answer[len(NEW) :].strip()):
            return self._known(confirmed) or confirmed
        if self._place is None:
            return answer
        typed = negated(answer) or answer
        names = {name.casefold(): name for name in self._names}
        close = get_close_matches(typed.casefold(), names, cutoff=_WHOLE_LIKENESS)
        meant = next((names[name] for name in close if _is_typo(typed.casefold(), name)), None)
        if meant or negated(answer):
            hint = f'did you mean "{meant}"?' if meant else "correct it."
            raise MhanError(
                f'{self._place}: the model has no label "{typed}"; {hint} To add a label, write '
                f'"{NEW} {answer}"'
            )
        logger.warning('%s: "%s" is learnt as a new label', self._place, typed)
        return answer


def _key(name: str) -> str:
    """Drop the case, the quotes, the spaces at semicolons, and the apostrophe that defuses a formula."""
    return re.sub(r"\s*;\s*", ";", name.casefold()).lstrip("'").strip('"')


def _is_typo(typed: str, name: str) -> bool:
    """Shared words do not count, so "swine influenza" is no typo for "avian influenza"."""
    shared = set(typed.split()) & set(name.split())
    first, second = ("".join(word for word in text.split() if word not in shared) for text in (typed, name))
    is_alike = SequenceMatcher(None, first, second).ratio() >= _WORD_LIKENESS
    return is_alike or plain_spelling(typed) == plain_spelling(name)
