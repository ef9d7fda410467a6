"""What a model is made of. docs/architecture.md explains each part."""

from mhan.model.classifier import Cascade, Classifier, Decision, LogitProfile
from mhan.model.spec import Exposure, Language, ModelSpec, Reading, Route, Seen
from mhan.model.trained import TrainedModel

__all__ = [
    "Cascade", "Classifier", "Decision", "Exposure", "Language", "LogitProfile", "ModelSpec", "Reading",
    "Route", "Seen", "TrainedModel",
]  # fmt: skip
