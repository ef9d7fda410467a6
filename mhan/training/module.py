"""The LightningModule: the loss, the optimiser's schedule, and the best weights on dev."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mhan.augmented.network import AugmentedMHAN
from mhan.config.schema import TrainingSettings
from mhan.data.label_set import LabelSet
from mhan.data.targets import Targets, values_at
from mhan.decision.scores import sigmoid
from mhan.decision.thresholds import best_threshold
from mhan.errors import MhanError
from mhan.kernels.ragged import Floats, Ints
from mhan.model import Route
from mhan.network.loss import binary_cross_entropy, multilingual_loss, negative_log_likelihood
from mhan.scorers.heads import longest_row
from mhan.storage.migrations.checkpoints import with_current_names
from mhan.training.data_module import Position, StepBatches
from mhan.training.examples import BatchTargets, Examples, LabelledBatch
from mhan.training.torch_state import seed

# A residual is updated only when its token occurs, so it takes longer strides.
RESIDUAL_RATE = 10
# Label vectors, and a network of adapters, start close to where they belong.
_LABEL_VECTOR_RATE, _ADAPTER_RATE = 0.2, 0.3
_WARM_UP = 0.05
_WEIGHT_DECAY = 0.01
_MOMENTUM = 0.9
_LOG_EVERY = 50
# Dev is scored on each document's best labels, up to this many.
_DEV_LABELS = 30
# The logit of a masked label, whose target is 0, gives no loss.
_MASKED = -1e4
# Checkpoints hold the parameters, and the optimiser's state for each, in this order.
_PARTS = ("encoders", "attention", "residuals", "heads", "tables", "transformer")


class TrainingModule(lightning.LightningModule):
    """`weights` are the languages' loss weights."""

    def __init__(
        self,
        network: AugmentedMHAN,
        settings: TrainingSettings,
        weights: Mapping[str, float],
        dev: Mapping[str, Examples],
    ) -> None:
        super().__init__()
        self.network = network
        self.settings = settings
        self.position = Position()
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Any] = {}
        self._weights, self._dev = weights, dev
        self._loss_sum = torch.zeros(())
        self._dev_logits: list[tuple[Route, Ints, Ints, Floats]] = []
        self._optimizer_state: dict[str, Any] | None = None

    def configure_optimizers(self) -> torch.optim.Optimizer:
        groups: defaultdict[tuple[float, float], list[Tensor]] = defaultdict(list)
        decay = _WEIGHT_DECAY if self.settings.optimizer == "adamw" else 0
        for name in _in_order(parameters := dict(self.network.named_parameters())):
            if (parameter := parameters[name]).requires_grad:
                # Decay would wear down the labels that an extension leaves alone.
                parameter_decay = 0 if name.startswith("heads.") else decay
                groups[self._rate_factor(name), parameter_decay].append(parameter)
        options = [
            {"params": parameters, "factor": key[0], "weight_decay": key[1]}
            for key, parameters in groups.items()
        ]
        optimizer: torch.optim.Optimizer
        if self.settings.optimizer == "sgd":
            optimizer = torch.optim.SGD(options, momentum=_MOMENTUM)
        else:
            optimizer = torch.optim.AdamW(options, fused=self.device.type in ("cpu", "cuda"))
        if self._optimizer_state:
            optimizer.load_state_dict(self._optimizer_state)
        return optimizer

    def _rate_factor(self, parameter: str) -> float:
        if parameter.startswith("transformer.") and (transformer := self.network.settings.transformer):
            return transformer.learning_rate / self.settings.learning_rate
        if parameter.startswith("heads.") and self.network.settings.label_vectors:
            return _LABEL_VECTOR_RATE
        has_adapters = self.network.settings.encoder_over_words.name == "adapter"
        # Thousands of labels give the adapters much to learn, and the residuals much to memorise.
        if has_adapters and any(each.is_large for each in self.network.spec.label_sets.values()):
            return 1
        rate = _ADAPTER_RATE if has_adapters and not parameter.startswith("tables.") else 1
        return rate * (RESIDUAL_RATE if parameter.endswith(".rows") else 1)

    def on_train_batch_start(self, batch: StepBatches, batch_idx: int) -> None:
        position, settings = self.position, self.settings
        # Seeding each step lets a resumed run draw the same dropout.
        seeds = np.random.SeedSequence([settings.seed, position.total, self.global_rank])
        seed(int(seeds.generate_state(1)[0]), self.device)
        done = (position.epoch + (position.step + 0.5) / position.steps) / settings.max_epochs
        share = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)) if settings.schedule == "linear" else 1
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = settings.learning_rate * group["factor"] * share

    def optimizer_step(self, *args: Any, **options: Any) -> None:
        super().optimizer_step(*args, **options)
        # A rare label's vector would otherwise grow until it had memorised its documents.
        for head in self.network.heads.by_name.values() if self.network.settings.label_vectors else ():
            if head.weight.grad is not None:
                head.weight.data.renorm_(2, 0, longest_row(head.in_features))

    def training_step(self, batch: StepBatches, batch_idx: int) -> Tensor:
        loss = self.loss(batch)
        self._loss_sum = self._loss_sum + loss.detach()
        self.position.step += 1
        self.position.total += 1
        if self.position.step % _LOG_EVERY == 0:
            self._log({"loss": self._mean_loss()})
        return loss

    def loss(self, step: StepBatches) -> Tensor:
        losses = [(self._weights[labelled.batch.lang], self._loss_of(labelled)) for labelled in step.batches]
        return multilingual_loss(
            losses, sum(len(labelled.batch.document_lengths) for labelled in step.batches)
        )

    def _loss_of(self, labelled: LabelledBatch) -> Tensor:
        network, (batch, targets) = self.network, labelled
        classifiers = {
            name: partial(_logits_of, network.heads[name], wanted.columns) for name, wanted in targets.items()
        }
        logits = network(batch, network.layers(batch)._replace(classifiers=classifiers)).logits
        losses = [
            _label_loss(network.spec.label_sets[name], logits[name], wanted)
            for name, wanted in targets.items()
        ]
        return torch.stack(losses).sum()

    def validation_step(self, batch: StepBatches, batch_idx: int) -> None:
        if batch.chosen is not None:
            (labelled,) = batch.batches
            for name, logits in self.network(labelled.batch).logits.items():
                best, labels = (
                    tensor.cpu().numpy() for tensor in logits.topk(min(_DEV_LABELS, logits.shape[1]))
                )
                self._dev_logits.append((Route(labelled.batch.lang, name), batch.chosen, labels, best))

    def on_validation_epoch_end(self) -> None:
        gathered: list[Any] = [self._dev_logits] * self.trainer.world_size
        if self.trainer.world_size > 1:
            torch.distributed.all_gather_object(gathered, self._dev_logits)
        self._dev_logits = []
        scores, counts = defaultdict(list), {}
        for lang, examples in self._dev.items():
            for name, targets in examples.targets.items():
                if parts := [part[1:] for parts in gathered for part in parts if part[0] == (lang, name)]:
                    chosen, labels, logits = map(np.concatenate, zip(*parts, strict=True))
                    scores[lang].append(
                        _score(targets[chosen], labels, logits, self.network.spec.label_sets[name])
                    )
                    counts[lang] = len(chosen)
        self._close_epoch({lang: float(np.mean(set_scores)) for lang, set_scores in scores.items()}, counts)

    def _close_epoch(self, scores: dict[str, float], counts: dict[str, int]) -> None:
        loss = self._mean_loss()
        state = {name: value for name, value in self.network.named_parameters() if value.requires_grad}
        if not all(value.isfinite().all() for value in state.values()):
            raise _diverged(self.position)
        # A small dev set says less, but a large one should not drown the rest.
        mean = (
            float(np.average(list(scores.values()), weights=np.sqrt(list(counts.values()))))
            if scores
            else None
        )
        self.position.epoch += 1
        self.position.step = 0
        self._loss_sum = torch.zeros(())
        self.history.append(
            {"epoch": self.position.epoch, "loss": loss, "dev": scores, "documents": counts, "mean": mean}
        )
        self._log({"loss": loss, **{f"dev_{lang}": score for lang, score in scores.items()}})
        if mean is None or mean >= self.best.get("mean", 0):
            weights = {name: value.detach().to("cpu", copy=True) for name, value in state.items()}
            self.best = {"epoch": self.position.epoch, "mean": mean or 0, "weights": weights}

    def _mean_loss(self) -> float:
        loss = float(self._loss_sum) / max(self.position.step, 1)
        if not math.isfinite(loss):
            raise _diverged(self.position)
        return loss

    def _log(self, metrics: dict[str, float]) -> None:
        for logger in self.loggers:
            logger.log_metrics(metrics, step=self.position.total)
            logger.save()

    def progress(self) -> dict[str, Any]:
        """All that `restore` needs to go on from here."""
        return {
            "network": self.network.state_dict(),
            "optimizer": self.trainer.optimizers[0].state_dict(),
            "position": asdict(self.position),
            "loss_sum": self._loss_sum,
            "history": self.history,
            "best": self.best,
        }

    def restore(self, progress: Mapping[str, Any]) -> None:
        progress = with_current_names(progress, self.network.state_dict(), _in_order)
        self.network.load_state_dict(progress["network"])
        self.best = progress["best"]
        self._optimizer_state, self._loss_sum = progress["optimizer"], progress["loss_sum"]
        self.position, self.history = Position(**progress["position"]), progress["history"]


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: _PARTS.index(name.partition(".")[0]))


def _label_loss(label_set: LabelSet, logits: Tensor, wanted: BatchTargets) -> Tensor:
    """Among thousands of labels, nearly all of a sigmoid's gradient goes into saying no. A softmax over a
    document's labels learns the rare ones sooner, and calibration makes probabilities of it later."""
    if label_set.loss == "sampled softmax":
        shares = wanted.values / wanted.values.sum(1, keepdim=True).clamp(min=1)
        return negative_log_likelihood(logits + wanted.offsets, shares * wanted.weights)
    if label_set.loss == "sigmoid":
        return binary_cross_entropy(logits.masked_fill(~wanted.known, _MASKED), wanted.values, wanted.weights)
    return negative_log_likelihood(logits, wanted.values * wanted.weights)


def _logits_of(head: nn.Linear, columns: Tensor, documents: Tensor) -> Tensor:
    """(documents, width) -> (documents, columns)."""
    if len(columns) == head.out_features:
        return head(documents)
    return functional.linear(
        documents, head.weight.index_select(0, columns), head.bias.index_select(0, columns)
    )


def _score(targets: Targets, labels: Ints, logits: Floats, label_set: LabelSet) -> float:
    """Micro-F1, or how often the first of the best `labels` (documents, ranks) is right."""
    truth = values_at(targets.values, labels)[targets.complete]
    if label_set.loss == "sigmoid":
        return best_threshold(
            sigmoid(logits[targets.complete]), truth, targets.values.sum(), label_set.may_be_empty
        )[1]
    return float(truth[:, 0].sum() / max(len(truth), 1))


def _diverged(position: Position) -> MhanError:
    return MhanError(
        f"training diverged in epoch {position.epoch + 1}: the loss is no longer a number, "
        "and no model was saved. "
        "Lower training.learning_rate, or set training.precision to 32-true"
    )
