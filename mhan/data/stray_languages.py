"""Sort a corpus's documents by language, and decide which of the detected languages are real."""

import logging
import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from mhan.data.document import Document
from mhan.data.spool import Record, Spool
from mhan.text.detection import detect_language
from mhan.text.languages import UNDETERMINED
from mhan.text.macrolanguages import covering_language, same_language
from mhan.text.words import has_content

# A small detected language is real from this many documents: the first with labels of its own, the
# second with those of the largest language.
_FEWEST_DETECTED, _FEWEST_ALIKE = 5, 50
# One with this share of the largest needs only the first number. Texts too short to tell count for less.
_LARGE_SHARE, _UNDETERMINED_DISCOUNT = 0.25, 10
# A language is a misreading of larger ones if this share of its documents could as well be in those.
_MISREAD_SHARE = 0.5

logger = logging.getLogger(__name__)
# By language and split.
Records = defaultdict[str, defaultdict[str, list[Record]]]


@dataclass(slots=True)
class _Entry:
    record: Record
    split: str
    lang: str


class LanguageSorter:
    """Spools documents, and sorts them by language once it has seen them all.

    `named` are the languages of a config. `trained` maps the detector's codes to a base model's languages.
    """

    def __init__(self, spool: Spool, named: Collection[str], trained: Mapping[str, str]) -> None:
        self._spool, self._named, self._trained = spool, named, trained
        self._entries: list[_Entry] = []

    def add(self, document: Document, split: str) -> Record:
        self._entries.append(_Entry(self._spool.add(document), split, document.lang or ""))
        return self._entries[-1].record

    def records(self) -> Records:
        codes = self._declared_codes()
        known = {**self._trained, **{lang: lang for lang in codes.values()}}
        detected = defaultdict[str, list[_Entry]](list)
        for entry in self._entries:
            if entry.lang:
                entry.lang = codes[entry.lang]
            else:
                entry.lang = self._detect(entry, known)
                detected[entry.lang].append(entry)
        if strangers := {lang: entries for lang, entries in detected.items() if lang not in known}:
            self._settle(strangers, known)
        records: Records = defaultdict(lambda: defaultdict(list))
        records.update({lang: defaultdict(list) for lang in self._named})
        for entry in self._entries:
            records[entry.lang][entry.split].append(entry.record)
        return records

    def _declared_codes(self) -> dict[str, str]:
        """The language that each declared code stands for. A config's codes all stay apart."""
        trained = list(self._trained.values())
        codes = {lang: lang for lang in (*self._named, *trained)}
        for code, count in Counter(entry.lang for entry in self._entries if entry.lang).most_common():
            lang = same_language(code, codes.values())
            codes[code] = lang if lang in codes else covering_language(code, trained)
            if codes[code] != code:
                logger.info('%s in "%s" taken for "%s", the same language', f"{count:,}", code, codes[code])
        return codes

    def _detect(self, entry: _Entry, known: Mapping[str, str]) -> str:
        lang = detect_language(self._spool.read(entry.record).full_text, known)
        return known.get(lang, lang)

    def _settle(self, strangers: dict[str, list[_Entry]], known: dict[str, str]) -> None:
        """Neither the detector's mistakes nor a few stray foreign articles may become languages.

        From the largest down, each language must still be told apart when the larger ones are preferred.
        """
        sizes: dict[str, float] = dict(Counter(entry.lang for entry in self._entries))
        sizes[UNDETERMINED] = sizes.get(UNDETERMINED, 0) / _UNDETERMINED_DISCOUNT
        main = max(sizes, key=sizes.__getitem__)
        known.setdefault(main, main)
        learnt = (entry for entry in self._entries if entry.lang == main and entry.split == "train")
        main_labels = {label for entry in learnt for label in entry.record.labels}
        strays = []
        for lang in sorted(strangers.keys() - {main}, key=lambda lang: (-sizes[lang], lang)):
            entries = strangers[lang]
            distinct = [entry for entry in entries if self._detect(entry, known) not in known]
            has_new_labels = any(not main_labels.issuperset(entry.record.labels) for entry in distinct)
            is_large = len(distinct) >= _LARGE_SHARE * sizes[main]
            fewest = _FEWEST_DETECTED if has_new_labels or is_large else _FEWEST_ALIKE
            if lang != UNDETERMINED and len(distinct) >= max(fewest, (1 - _MISREAD_SHARE) * len(entries)):
                known[lang] = lang
            else:
                strays += entries
        foreign = defaultdict[str, list[str]](list)
        for entry in strays:
            entry.lang = self._detect(entry, known)
            if entry.lang not in known:
                foreign[entry.lang].append(entry.record.place)
                entry.lang = main
        for lang, places in foreign.items():
            logger.warning(
                '%d detected as "%s" and taken for "%s", the first at %s; a `lang` column declares languages',
                len(places), lang, main, places[0],
            )  # fmt: skip


def why_unusable(document: Document) -> str | None:
    """Why nothing can be learnt from a document's text, if that is so."""
    has_text = has_content(document.text) or has_content(document.title)
    return document.without_addresses().error or (None if has_text else "no text")


def with_languages(
    documents: Iterable[tuple[str, Document]], named: Collection[str]
) -> Iterator[tuple[Document, str, str]]:
    """Each document with its split, and the language that training would give it."""
    undeclared, unlabelled, unusable = set(), set(), []
    with tempfile.TemporaryFile() as file:
        spool = Spool(file)
        sorter = LanguageSorter(spool, named, {})
        for split, document in documents:
            if why_unusable(document):
                error = document.without_addresses().error
                unusable.append((Document("", lang=document.lang, place=document.place, error=error), split))
                continue
            record = sorter.add(document, split)
            if not document.lang:
                undeclared.add(record.offset)
            if document.labels_missing:
                unlabelled.add(record.offset)
        records = sorter.records()
        for lang, splits in records.items():
            for split, members in splits.items():
                for record in members:
                    document = spool.read(record, None if record.offset in undeclared else lang)
                    yield replace(document, labels_missing=record.offset in unlabelled), split, lang
    largest = max(records, key=lambda lang: sum(map(len, records[lang].values())), default=UNDETERMINED)
    for document, split in unusable:
        yield document, split, same_language(document.lang or largest, records)
