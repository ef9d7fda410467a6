"""The hierarchical attention network as a scorer."""

from mhan.scorers.base import UsualWeight
from mhan.scorers.heads import HeadScorer


class NetworkScorer(HeadScorer):
    """One label set's head. The encoders and the attention below it belong to the model."""

    kind = "network"
    usual_weights = {"network": UsualWeight(trained=0.3, untrained=0.15, short=0.2)}  # noqa: RUF012
