"""The course repository that holds both Persian corpora."""

from functools import partial

from data_prep.upstream import Upstream

REPOSITORY = "language-ml/course-nlp-ir-1-text-exploring"
LICENCE = "repository Apache-2.0; none stated for the articles"
CITATION = f"github.com/{REPOSITORY}"

upstream = partial(Upstream, repository=REPOSITORY, commit="48c7d56a33a6f75709e90b001529bf7705420674")
