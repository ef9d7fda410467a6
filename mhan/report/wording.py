"""Numbers and codes as the pages and the terminal write them."""

import re
from collections.abc import Mapping
from typing import Any

from mhan.text.languages import UNDETERMINED

AGREEMENT = "A language model labelled documents, and scores on those are only agreement with it."
_SETTINGS = {
    "cross_label_set": "trained on other labels",
    "adapted": "adapted without labels",
    "zero_shot": "zero-shot",
}
_UNDETERMINED_IN_ERROR = re.compile(f'the language "{UNDETERMINED}"(?:( \\()detected; )?')


def percent(score: float | None) -> str:
    return "–" if score is None else f"{100 * score:.1f}"


def probability_text(probability: float) -> str:
    """Write a whole percentage, which is never rounded to a certainty."""
    return ">99%" if probability >= 0.995 else "<1%" if probability < 0.005 else f"{probability:.0%}"


def signed(value: float) -> str:
    return f"{value:+.2f}".replace("-", "−") if round(value, 2) else "0.00"


def language_text(lang: str) -> str:
    return "not recognised" if lang == UNDETERMINED else lang


def label_set_text(name: str) -> str:
    """Name a label set for a reader. An unnamed one is called after its language, even an unknown one."""
    return "default" if name == UNDETERMINED else name


def setting_text(setting: str) -> str:
    return _SETTINGS.get(setting, setting)


def error_text(error: str) -> str:
    """Say why a document was not classified, without the code for an undetermined language."""
    return _UNDETERMINED_IN_ERROR.sub(r"a language that is not recognised\1", error)


def score_name(*results: Mapping[str, Any]) -> str:
    """Name the main score of one route's results."""
    is_multi_label = results[0]["multi_label"]
    if any("llm_labelled" in result for result in results):
        return "agreement (micro-F1)" if is_multi_label else "agreement"
    return "micro-F1" if is_multi_label else "accuracy"
