"""A scikit-learn classifier. It needs the `sklearn` extra."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from mhan.api import train
from mhan.config.loading import load_config
from mhan.data.document import Columns, Document, ReadOptions
from mhan.data.targets import indicator
from mhan.errors import MhanError, import_extra
from mhan.io.labels import tidy_labels
from mhan.io.objects import read_objects
from mhan.io.values import as_text
from mhan.runtime.results import Prediction

import_extra("sklearn", "sklearn")
from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402

_LABEL_SET = "labels"

logger = logging.getLogger(__name__)


class _InputError(MhanError, ValueError):
    """scikit-learn's callers expect a ValueError."""


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except MhanError as error:
        raise _InputError(*error.args).with_traceback(error.__traceback__) from None


class MhanClassifier(ClassifierMixin, BaseEstimator):
    """One label set for texts in any number of languages.

    `X` is a list, array or Series of texts, or a frame with columns such as `text`, `title` and `lang`.
    `y` holds a label for each text, a list of labels for each, or is an indicator matrix; `predict` answers
    in the same form. A row of zeros or an empty list is an example of no label. `lang` is for texts that
    declare no language. `overrides` sets any config key, as in `{"model.encoder": "bigru"}`, and a parameter
    that is not None stands above it.

    After `fit`, `classes_` names the columns of `predict_proba`, and `model_` is the `mhan.Model`.
    """

    def __init__(
        self,
        *,
        lang: str | None = None,
        preset: str | None = None,
        embeddings: str | None = None,
        share: str | None = None,
        max_epochs: int | None = None,
        seed: int | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self.lang = lang
        self.preset = preset
        self.embeddings = embeddings
        self.share = share
        self.max_epochs = max_epochs
        self.seed = seed
        self.overrides = overrides

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.classifier_tags.multi_label = True
        return tags

    @_as_value_errors()
    def fit(self, X: Any, y: Any) -> Self:
        form, classes, names, labels = _read_targets(y)
        chosen = {
            "preset": self.preset,
            "embeddings": self.embeddings,
            "model.share": self.share,
            "training.max_epochs": self.max_epochs,
            "training.seed": self.seed,
            "label_set": _LABEL_SET,
            "multi_label": form != "single",
            "labels.empty": None if form == "single" else "negative",
        }
        settings = {
            **(self.overrides or {}),
            **{key: value for key, value in chosen.items() if value is not None},
        }
        config = load_config({}, settings)
        if config.labels.rename:
            raise MhanError("overrides: `labels.rename` would part the model from `classes_`; rename in y")
        options = ReadOptions(replace(Columns(**config.columns.model_dump()), labels=None), lang=self.lang)
        documents = _read_texts(X, options)
        if len(documents) != len(labels):
            raise MhanError(f"X has {len(documents):,} texts and y has {len(labels):,} rows; make them agree")
        pairs = zip(documents, labels, strict=True)
        self.model_ = train(
            [replace(document, labels=truth, labels_missing=False) for document, truth in pairs], settings
        )
        self.classes_ = classes
        self._form, self._names, self._options = form, names, options
        self._priors = indicator(labels, names).mean(axis=0)
        languages = self.model_.info()["languages"]
        self._main_language = max(languages, key=lambda lang: languages[lang]["documents"])
        return self

    def predict(self, X: Any) -> Any:
        decided = indicator([prediction.labels for prediction in self._predictions(X)], self._names)
        if self._form == "single":
            return self.classes_[decided.argmax(axis=1)]
        if self._form == "lists":
            return [self.classes_[row].tolist() for row in decided]
        return decided.astype(int)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Give probabilities (texts, classes). Rows add up to 1 unless a text may have several labels."""
        scores = [
            [prediction.scores.get(name, 0.0) for name in self._names] for prediction in self._predictions(X)
        ]
        probabilities = np.array(scores, float).reshape(-1, len(self._names))
        if self._form == "single":
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the share of texts whose labels are all right."""
        check_is_fitted(self)
        if self._form != "lists":
            return super().score(X, y, sample_weight)
        right = [set(given) == set(truth) for given, truth in zip(self.predict(X), y, strict=True)]
        return float(np.average(right, weights=sample_weight))

    @_as_value_errors()
    def _predictions(self, X: Any) -> list[Prediction]:
        """Predict every text, even one that the model refuses, since scikit-learn has no place for errors."""
        check_is_fitted(self)
        documents = _read_texts(X, self._options)
        if not documents:
            return []
        predictions = self.model_.predict(documents, top_k=len(self._names))
        failed = {row: prediction.error for row, prediction in enumerate(predictions) if prediction.error}
        if failed:
            row, error = next(iter(failed.items()))
            logger.warning(
                '%d texts are read as "%s", or else get the commonest label; the first is row %d: %s',
                len(failed), self._main_language, row, error,
            )  # fmt: skip
            again = [replace(documents[row], lang=self._main_language) for row in failed]
            priors = dict(zip(self._names, self._priors.tolist(), strict=True))
            commonest = [self._names[self._priors.argmax()]]
            for row, retried in zip(failed, self.model_.predict(again, top_k=len(self._names)), strict=True):
                predictions[row] = (
                    replace(retried, labels=commonest, scores=priors) if retried.error else retried
                )
        return predictions


def _read_texts(X: Any, options: ReadOptions) -> list[Document]:
    if isinstance(X, str) or issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "fiu"):
        raise MhanError("X must hold raw texts, one for each row; use no vectoriser before MhanClassifier")
    if isinstance(X, np.ndarray) and X.ndim == 2:
        # Columns that have lost their names, as after a ColumnTransformer.
        X = ["\n".join(map(as_text, row)) for row in X]
    return list(read_objects(X, options))


def _read_targets(y: Any) -> tuple[str, NDArray[Any], list[str], list[tuple[str, ...]]]:
    """Find the form of `y`, its classes, the model's name for each class, and each row's names."""
    if y is None:
        raise MhanError("MhanClassifier requires y to be passed, but the target y is None")
    is_table = getattr(y, "ndim", 1) == 2 and y.shape[1] > 1
    y = csr_array(y) if is_table and issparse(y) else _as_rows(y.toarray() if issparse(y) else y)
    if y.ndim == 0 or not y.shape[0]:
        raise MhanError("y is empty; give a label for each text")
    if (
        y.ndim == 2
        and y.shape[1] > 1
        and all(value in (0, 1) for value in (y.data if issparse(y) else y.flat))
    ):
        names = [str(column) for column in range(y.shape[1])]
        columns = csr_array(y != 0).tolil().rows
        return "indicator", np.arange(len(names)), names, [tuple(map(str, row)) for row in columns]
    if is_table:
        raise MhanError("Unknown label type: y has several columns, so they must hold only 0 and 1")
    several = [isinstance(row, list | tuple | set | frozenset | np.ndarray) for row in y]
    form = "lists" if any(several) else "single"
    rows = [list(row) if is_list else [row] for row, is_list in zip(y, several, strict=True)]
    for number, row in enumerate(rows):
        if not all(as_text(label).strip() for label in row):
            raise MhanError(f"y: row {number} has a blank or missing label; drop the row")
    distinct = {label for row in rows for label in row}
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise MhanError("y mixes strings and numbers; use one kind of label")
    if any(isinstance(label, float | np.floating) and not float(label).is_integer() for label in distinct):
        raise MhanError("Unknown label type: continuous; y must hold classes, so put its values in bins")
    classes = sorted(distinct)
    names = list(tidy_labels(map(as_text, classes)))
    if len(names) != len(classes):
        raise MhanError("y has labels that differ only in spaces or in Unicode form; make them the same")
    name_of = dict(zip(classes, names, strict=True))
    return form, np.array(classes), names, [tuple(name_of[label] for label in row) for row in rows]


def _as_rows(y: Any) -> NDArray[Any]:
    """Make an array with an item for each text. A table of one column becomes that column."""
    rows = np.asarray(y, dtype=object)
    return rows[:, 0] if getattr(y, "ndim", 1) == 2 and rows.shape[1] == 1 else rows
