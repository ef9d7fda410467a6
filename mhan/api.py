"""The Python API. `mhan` re-exports `Model`, `train` and `load`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mhan.data.batching import batches
from mhan.data.document import Document, ReadOptions
from mhan.errors import MhanError
from mhan.io.reader import read_files, read_objects
from mhan.kernels.ragged import Floats
from mhan.model import TrainedModel
from mhan.runtime.predictor import TOP_K, Predictor
from mhan.runtime.results import Prediction
from mhan.storage.folder import read_model
from mhan.storage.identity import model_id
from mhan.storage.locating import locate
from mhan.system.database_urls import without_passwords

if TYPE_CHECKING:
    import torch

    from mhan.explain.explainer import Explainer
    from mhan.report.drawn import Explanation, Explanations

_LONGEST_PATH = 4096


class Model:
    """A trained classifier, from `train` or `load`. It can be pickled, and shared between threads.

    Its methods take documents as strings, dicts, a pandas frame or a Hugging Face dataset, or as the
    `Path` of a file. `lang` is for documents that declare no language, and `label_set` replaces each
    language's own.
    """

    def __init__(self, stored: TrainedModel, name: str | None = None) -> None:
        self._stored = stored
        self._name = name
        self._predictor = Predictor(stored)

    def __reduce__(self) -> tuple[Any, ...]:
        from mhan.storage.folder import model_files

        # A pickle holds the folder's files, so it opens in later releases as the folder does.
        return _from_files, (model_files(self._stored), self._name)

    def __repr__(self) -> str:
        return f"<mhan.Model of {', '.join(self.languages)}>"

    @property
    def id(self) -> str:
        """The short id, from the model's content, that its predictions have as `model`."""
        return model_id(self._stored)

    @property
    def languages(self) -> list[str]:
        return list(self._stored.spec.languages)

    @property
    def label_sets(self) -> dict[str, list[str]]:
        return {name: list(label_set.columns) for name, label_set in self._stored.spec.label_sets.items()}

    @property
    def metrics(self) -> dict[str, Any]:
        """What `metrics.json` holds: `results` on dev and test, and the training `history`."""
        return self._stored.metrics

    def info(self) -> dict[str, Any]:
        """What `mhan info --json` prints."""
        from mhan.report.description import describe

        return describe(self._stored)

    def predict(
        self,
        documents: Any,
        *,
        lang: str | None = None,
        label_set: str | None = None,
        top_k: int = TOP_K,
        threshold: float | None = None,
        auto: bool = False,
    ) -> list[Prediction]:
        """One prediction per document, in order. A label below `threshold` is not given. With `auto`, only
        the labels that `calibrate` vouches for are given, and `abstained` says why a document has none."""
        return [
            prediction
            for batch in batches(self._read(documents, lang))
            for prediction in self._predictor.predict(batch, label_set, top_k, threshold, auto)
        ]

    def explain(
        self,
        documents: Any,
        *,
        lang: str | None = None,
        label_set: str | None = None,
        top_k: int = TOP_K,
        threshold: float | None = None,
        labels: Iterable[str] = (),
    ) -> "Explanation | Explanations":
        """An explanation for one document, or a list of them for several.

        Evidence is given for the predicted labels, and for `labels`.
        """
        from mhan.report.drawn import Explanation, Explanations

        labels = [labels] if isinstance(labels, str) else list(labels)
        explained = self._explainer.explain(self._read(documents, lang), label_set, top_k, threshold, labels)
        explanations = Explanations(Explanation(**vars(each)) for each in explained)
        is_row = isinstance(documents, Mapping) and any(
            isinstance(value, str) for value in documents.values()
        )
        return explanations[0] if is_row or isinstance(documents, str | Document) else explanations

    def evaluate(
        self,
        documents: Any,
        *,
        lang: str | None = None,
        label_set: str | None = None,
        threshold: float | None = None,
    ) -> dict[str, Any]:
        """What `mhan evaluate --json` prints. Here a string is the path of a file."""
        from mhan.evaluation.learnt import warning_of_learnt
        from mhan.evaluation.metrics import summarise
        from mhan.evaluation.outcomes import collect, warn_of_unseen

        labelled = warning_of_learnt(self._stored, self._read(documents, lang, labelled=True))
        outcomes = collect(self._predictor, labelled, label_set, threshold)
        for outcome in outcomes:
            warn_of_unseen(outcome)
        return {"results": [summarise(outcome, self._name) for outcome in outcomes]}

    def calibrate(
        self,
        documents: Any,
        *,
        precision: float = 0.95,
        confidence: float = 0.9,
        lang: str | None = None,
        label_set: str | None = None,
    ) -> "Model":
        """A new model with thresholds for `predict(auto=True)`, which its `metrics["calibration"]` lists.

        `documents` are a labelled random sample that the model has not learnt. A string is a file's path.
        """
        from mhan.operations.calibrate import calibrate

        labelled = self._read(documents, lang, labelled=True)
        return Model(calibrate(self._predictor, labelled, precision, confidence, label_set))

    def review(
        self,
        documents: Any,
        *,
        budget: int = 100,
        lang: str | None = None,
        label_set: str | None = None,
        out: str | os.PathLike[str] | None = None,
        random: bool = False,
    ) -> list[dict[str, Any]]:
        """The rows of `mhan review`, best first. Fill in their `mhan_correct`, and give them to `extend`.

        `out` names a new file for them, or a store. `random` draws a sample, as `calibrate` needs.
        """
        from mhan.io.outputs.queue import check_destination, names_store, write_queue
        from mhan.io.store import Store
        from mhan.operations.review import review

        if out is not None:
            check_destination(Path(out), overwrite=False, fix="name a new file")
        store = Store(Path(out)) if out is not None and names_store(Path(out)) else None
        read = self._read(_many(documents), lang, any_labels=True)
        queue = review(self._predictor, read, budget, label_set, at_random=random, store=store)
        if out is not None:
            write_queue(queue, Path(out))
        return [task.row for task in queue.tasks]

    def discover(
        self,
        documents: Any,
        *,
        lang: str | None = None,
        label_set: str | None = None,
        min_documents: int | None = None,
    ) -> dict[str, Any]:
        """What `mhan discover --json` prints: the `subjects` that no label covers, the largest first."""
        from mhan.operations.discover import discover

        return discover(
            self._predictor, self._read(_many(documents), lang), label_set, min_documents
        ).to_dict()

    def drift(self, documents: Any, *, lang: str | None = None) -> list[dict[str, Any]]:
        """For each language, whether the documents have `drifted` from those that the model learnt."""
        from mhan.operations.drift import measure_drift

        return measure_drift(self._stored, self._read(_many(documents), lang))

    def extend(
        self,
        source: Any,
        *,
        update: str = "new",
        overrides: Mapping[str, Any] | None = None,
        replay: Any = None,
    ) -> "Model":
        """A new model that has also learnt from `source`, which is as for `train`.

        `update` says which weights may move: `new` ones only, the classifiers (`heads`) too, or `all`.
        `replay` has old labelled documents: a sample of them is learnt again, so that the model forgets less.
        """
        from mhan.config.choices import Update
        from mhan.corpus.configuring import configure
        from mhan.operations.extend import extend

        source, objects = _source_and_objects(source, strings=True)
        config, replay = (
            configure(source, overrides, self._stored),
            tuple(_paths(replay, strings=True)) or replay,
        )
        return Model(extend(self._stored, config, objects, update=Update(update), replay=replay))

    def distil(self, documents: Any, *, overrides: Mapping[str, Any] | None = None) -> "Model":
        """A new, fast model that has learnt what this one says of `documents`, and any labels in them.

        They may also be the paths of files, or a config. `overrides` are as for `train`.
        """
        from mhan.corpus.configuring import configure_student
        from mhan.operations.distil import distil

        named = documents if isinstance(documents, list | tuple) else [documents]
        are_files = isinstance(documents, str) or all(
            isinstance(entry, str) and os.path.lexists(entry) for entry in named
        )
        source, objects = _source_and_objects(documents, strings=are_files)
        return Model(distil(self._stored, configure_student(source, overrides, self._stored), objects))

    def embed(self, documents: Any, *, lang: str | None = None, label_set: str | None = None) -> Floats:
        """The vectors that the network classifies, (documents, width), or with a transformer those of the
        network on it. A document that cannot be read gets zeros."""
        from mhan.runtime.vectors import document_vectors

        return document_vectors(self._predictor, self._read(documents, lang), label_set)

    @cached_property
    def network(self) -> "torch.nn.Module":
        """A copy of the trained network, on the CPU and in evaluation mode. With a transformer, its
        `passages` is the network on that. Changing the copy changes no prediction."""
        from mhan.augmented.whole import whole_network

        return whole_network(self._stored)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        from mhan.report.description import model_card
        from mhan.storage.destination import claim

        with claim(Path(path), overwrite=overwrite) as destination:
            destination.save(self._stored, model_card(self._stored))

    def _read(
        self, documents: Any, lang: str | None, *, labelled: bool = False, any_labels: bool = False
    ) -> Iterator[Document]:
        options = ReadOptions(
            remembered=self._stored.spec.columns,
            lang=lang,
            need_labels=labelled or any_labels,
            labels_optional=any_labels,
            label_separator=self._stored.spec.config.label_separator,
        )
        paths = _paths(documents, strings=labelled)
        return read_files(paths, options) if paths else read_objects(documents, options)

    @cached_property
    def _explainer(self) -> "Explainer":
        from mhan.explain.explainer import Explainer

        return Explainer(self._predictor)


def train(source: Any, overrides: Mapping[str, Any] | None = None) -> Model:
    """Train one model over all languages of `source`: a config's path, a config as a dict, the paths of files
    of documents, or documents in memory. `overrides` sets config keys, as in `{"model.share":
    "attention"}`."""
    from mhan.corpus.configuring import configure
    from mhan.operations.train import train

    source, objects = _source_and_objects(source, strings=True)
    return Model(train(configure(source, overrides), objects))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model folder, or a Hugging Face repository such as `owner/name`."""
    return Model(read_model(locate(path if isinstance(path, str) else Path(path))), os.fspath(path))


def _source_and_objects(source: Any, *, strings: bool) -> tuple[Any, Any]:
    """A config or its path, and any documents in memory."""
    from mhan.config.schema import FILE_KEYS
    from mhan.corpus.configuring import config_source

    if paths := _paths(source, strings=strings):
        return config_source(paths), None
    is_config = isinstance(source, Mapping) and (
        "text" not in source or {"languages", *FILE_KEYS} & set(source)
    )
    return (source, None) if is_config else ({}, source)


def _paths(source: Any, *, strings: bool) -> list[str]:
    """The files that `source` names, if any. A string is a path only where a text would be of no use."""
    items = source if isinstance(source, list | tuple) else [source]
    kinds = (os.PathLike, str) if strings else (os.PathLike,)
    if not all(isinstance(item, kinds) for item in items):
        return []
    paths = without_passwords([os.fspath(item) for item in items])
    if any(len(path) > _LONGEST_PATH or "\n" in path for path in paths):
        raise MhanError('these documents have no labels; pass dicts such as {"text": …, "labels": […]}')
    return paths


def _many(documents: Any) -> Any:
    """Where one text would be of no use, a string is a path."""
    return Path(documents) if isinstance(documents, str) else documents


def _from_files(files: Mapping[str, bytes], name: str | None) -> Model:
    from mhan.storage.folder import model_from_files

    return Model(model_from_files(files), name)
