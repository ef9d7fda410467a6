"""Note what a run has learnt from, so that drift and leaks can be found later."""

from mhan.data.copies import stacked, with_hashes_of
from mhan.decision.memory import Memory, Spread
from mhan.model import ModelSpec
from mhan.runtime.gists import read_gists
from mhan.training.job import Job

# The fewest documents that give a language a spread, and the most that are read.
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 20, 2000
# A later one needs more, or a few corrections would silence the warning of drift.
_FEWEST_LATER_DOCUMENTS = 50
# That of the first run is kept, and those of so many of the latest.
_LATEST_SPREADS = 3


def remember(job: Job, spec: ModelSpec) -> Memory:
    """`spec` has the vectors as they are after training."""
    base, languages = job.base, job.corpus.languages
    old = base.memory if base else Memory(with_hashes_of(stacked(())))
    new = stacked(record.sketch for data in languages.values() for record in data.train.records)
    spreads = {
        lang: own
        for lang, own in old.spreads.items()
        if base and base.spec.embedding(lang) is spec.embedding(lang)
    }
    for lang, data in languages.items():
        is_adapted = lang in spec.languages and lang not in spec.trained_languages
        if documents := data.unlabelled if is_adapted else data.train.fresh:
            gists = read_gists(spec.embedding(lang), documents.spread(_MOST_DOCUMENTS))
            if len(gists) >= (_FEWEST_LATER_DOCUMENTS if lang in spreads else _FEWEST_DOCUMENTS):
                first, *later = [*spreads.get(lang, []), Spread.of(gists)]
                spreads[lang] = [first, *later[-_LATEST_SPREADS:]]
    return Memory(None if old.hashes is None else with_hashes_of(new, old.hashes), spreads)
