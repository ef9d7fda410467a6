"""Note what a run has learnt from, so that drift and leaks can be found later."""

from mhan.data.copies import stacked, with_hashes_of
from mhan.decision.statistics import EmbeddingStatistics, TermStatistics, TrainingStatistics
from mhan.operations.plan import Plan
from mhan.runtime.mean_embeddings import read_mean_embeddings
from mhan.runtime.terms import term_statistics

# A language gets embedding statistics from this many documents. The second number caps those that are read.
_FEWEST_DOCUMENTS, _MOST_DOCUMENTS = 20, 2000
# A later run needs more documents, or a few corrections would silence the warning of drift.
_FEWEST_LATER_DOCUMENTS = 50
# The statistics of the first run are kept, and those of this many of the latest runs.
_LATEST_RUNS = 3
_MOST_DOCUMENTS_FOR_TERMS = 4000


def training_statistics(plan: Plan) -> TrainingStatistics:
    spec, languages = plan.spec, plan.corpus.languages
    old = plan.base.statistics if plan.base else TrainingStatistics(with_hashes_of(stacked(())))
    new = stacked(record.sketch for data in languages.values() for record in data.train.records)
    by_language = {
        lang: runs
        for lang, runs in old.embeddings.items()
        if plan.old.embedding(lang) is spec.embedding(lang)
    }
    for lang in dict.fromkeys(route.lang for route in plan.actions):
        documents = languages[lang].train.fresh if languages[lang].train else languages[lang].unlabelled
        means = read_mean_embeddings(spec.embedding(lang), documents.evenly_sampled(_MOST_DOCUMENTS))
        if len(means) >= (_FEWEST_LATER_DOCUMENTS if lang in by_language else _FEWEST_DOCUMENTS):
            first, *later = [*by_language.get(lang, []), EmbeddingStatistics.of(means)]
            by_language[lang] = [first, *later[-_LATEST_RUNS:]]
    hashes = None if old.hashes is None else with_hashes_of(new, old.hashes)
    return TrainingStatistics(hashes, by_language, _terms(plan, dict(old.terms)))


def _terms(plan: Plan, terms: dict[str, TermStatistics]) -> dict[str, TermStatistics]:
    """A language that an earlier release taught gets none, since its old subjects would look new."""
    for lang in dict.fromkeys(route.lang for route in plan.taught()):
        documents, before = plan.corpus.languages[lang].train.fresh, plan.old.languages.get(lang)
        if documents and (lang in terms or not (before and before.documents)):
            new = term_statistics(documents.evenly_sampled(_MOST_DOCUMENTS_FOR_TERMS), len(documents))
            terms[lang] = terms[lang].joined(new) if lang in terms else new
    return terms
