"""A pretrained transformer as a scorer."""

from mhan.scorers.base import UsualWeight
from mhan.scorers.heads import HeadScorer


class TransformerScorer(HeadScorer):
    """One label set's two heads: that of the network on the passages' states, and a probe on their mean."""

    kind = "transformer"
    costly = True
    usual_weights = {  # noqa: RUF012
        "transformer": UsualWeight(trained=0.2, untrained=0.05, short=0.2),
        # The probe carries over to other languages best.
        "probe": UsualWeight(trained=0.4, untrained=0.8, short=0.4),
    }
