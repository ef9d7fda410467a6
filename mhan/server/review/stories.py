"""What the page shows of a story or a subject, by the model that is served now."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from starlette.exceptions import HTTPException

from mhan.batch.streaming import Request
from mhan.data.label_set import LabelSet
from mhan.explain.key_words import KeyWords
from mhan.io.store.answers import MISTAKE, SPOT_CHECK
from mhan.io.store.database import digest
from mhan.io.store.queue import Entry
from mhan.report.shading import direction
from mhan.runtime.predictor import Predictor
from mhan.runtime.results import Evidence, Explanation
from mhan.server.answers import Question
from mhan.server.explaining import Explaining
from mhan.server.review.search import LabelSearch
from mhan.storage.identity import model_id

_SUGGESTIONS, _SINGLE_LABEL_SUGGESTIONS, _ADDED_LABELS = 20, 10, 3
_MARKED_WORDS, _MATCHES, _OPENING_CHARACTERS = 10, 8, 160
# Against the strongest word's evidence: no weaker word is marked, and any stronger one, however common.
_FAINT_EVIDENCE, _STRONG_EVIDENCE = 0.1, 0.4


class Stories:
    def __init__(self, predictor: Predictor, explaining: Explaining) -> None:
        self._predictor, self._explaining, self._spec = predictor, explaining, predictor.model.spec
        self.label_sets = self._spec.label_sets
        self._search = cache(lambda name: LabelSearch(self.label_sets[name]))

    def show(self, entries: list[Entry], added: Mapping[str, list[str]]) -> dict[str, Any]:
        """`added` has the labels in the latest answers, by label set."""
        first = entries[0]
        names = [name for name in first.label_sets if name in self.label_sets]
        lang = self._predictor.router.language(first.document)
        names = names or self._spec.label_sets_of(lang) or list(self.label_sets)
        shown: dict[str, Any] = {"key": digest(first.document), "id": first.document.id, "lang": lang}
        shown |= {"reason": first.reason, "direction": direction(first.document.full_text)}
        if first.subject:
            openings = [
                {"key": digest(document), "title": _opening(document.title), "text": _opening(document.text)}
                for document, *_ in entries
            ]
            proposed = first.subject["name"]
            sets = [self._label_set(name, self._proposals(proposed, name, lang), added) for name in names]
            return shown | {"model": first.model, "subject": first.subject, "stories": openings, "sets": sets}
        explanations = {name: self._explain(first, name) for name in names}
        sets = [
            self._label_set(name, self._suggestions(first, name, explanations[name]), added) for name in names
        ]
        text = explanations[names[0]].text or first.document.full_text
        shown |= {"model": model_id(self._predictor.model), "title_length": len(first.document.title)}
        return shown | {"text": text, "sets": sets}

    def search(self, typed: str, name: str, lang: str, added: list[str]) -> dict[str, Any]:
        """`is_new` says that no label is spelt so, in any language, and `is_retired` that one once was."""
        self._predictor.router.check_label_set(name)
        matches = self._search(name)(typed, _MATCHES, added)
        label_set = self.label_sets[name]
        found = [
            _choice(label_set, match.label, lang) | {"matched": match.name, "rank": match.rank}
            for match in matches
        ]
        is_unknown = not matches or matches[0].rank > 0
        is_retired = is_unknown and self._search(name).is_retired(typed)
        return {"found": found, "is_new": is_unknown and not is_retired, "is_retired": is_retired}

    def _proposals(self, proposed: str, name: str, lang: str) -> list[dict[str, Any]]:
        """A subject's name is offered as a new label, unless the set has or had one that is spelt so."""
        reply = self.search(proposed, name, lang, [])
        choices = [{"label": proposed, "name": proposed, "is_new": True}] * reply["is_new"]
        return [choice | {"ticked": False} for choice in choices + reply["found"]]

    def _label_set(
        self, name: str, choices: list[dict[str, Any]], added: Mapping[str, list[str]]
    ) -> dict[str, Any]:
        """The model cannot suggest a label that editors have just made, so the newest are always offered."""
        label_set, shown = self.label_sets[name], {choice["label"] for choice in choices}
        new = [label for label in added.get(name, ()) if not (label in shown or label_set.has_or_had(label))]
        offered = [
            _choice(label_set, label, label_set.anchor) | {"ticked": False, "is_new": True}
            for label in new[:_ADDED_LABELS]
        ]
        return {
            "name": name,
            "multi_label": label_set.multi_label,
            "may_be_empty": label_set.may_be_empty,
            "choices": choices + offered,
        }

    def _explain(self, entry: Entry, name: str) -> Explanation:
        document, is_multi_label = entry.document, self.label_sets[name].multi_label
        request = Request(name, _SUGGESTIONS if is_multi_label else _SINGLE_LABEL_SUGGESTIONS, None)
        question = Question(request, [{key: getattr(document, key) for key in ("text", "title", "lang")}])
        try:
            return self._explaining.for_page(question)[0]
        except HTTPException:  # The story is too long to explain.
            return self._explaining.without_evidence(question)[0]

    def _suggestions(self, entry: Entry, name: str, explanation: Explanation) -> list[dict[str, Any]]:
        """A spot check starts from what `--auto` gave, and any other story from the model's decision."""
        label_set, lang, text = self.label_sets[name], explanation.lang or "", explanation.text
        queued = entry.label_sets.get(name, ()) if entry.reason in (SPOT_CHECK, MISTAKE) else ()
        stored = list(filter(None, map(label_set.resolve, queued)))
        ticked = stored if stored and entry.reason == SPOT_CHECK else explanation.labels
        choices = []
        for label in dict.fromkeys([*ticked, *stored, *explanation.scores]):
            spans = self._marked(lang, text, explanation.evidence.get(label, []))
            state = {"ticked": label in ticked, "is_current": label in stored and entry.reason == MISTAKE}
            choices.append(
                _choice(label_set, label, lang)
                | state
                | {"score": explanation.scores.get(label), "spans": spans}
            )
        return choices

    def _marked(self, lang: str, text: str, evidence: list[Evidence]) -> list[tuple[int, int]]:
        if not evidence or (strongest := evidence[0].score) <= 0:
            return []
        key_words = KeyWords(lang, self._spec.embedding(lang), [])(text, evidence)
        return [
            (start, end)
            for start, end, score in evidence
            if score >= strongest * (_FAINT_EVIDENCE if text[start:end] in key_words else _STRONG_EVIDENCE)
        ][:_MARKED_WORDS]


def _opening(text: str) -> str:
    text = " ".join(text.split())
    return text[:_OPENING_CHARACTERS] + "…" * (len(text) > _OPENING_CHARACTERS)


def _choice(label_set: LabelSet, label: str, lang: str) -> dict[str, Any]:
    return {"label": label, "name": label_set.names([label], lang).get(label, label)}
