"""A peer: the default transformer, fine-tuned in the usual way on the start of each document."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_linear_schedule_with_warmup

from experiments.suites import Row, full_text, read_split
from mhan.config.schema import DEFAULT_TRANSFORMER

_TOKENS, _BATCH, _EPOCHS, _RATE, _WARM_UP = 256, 8, 3, 1e-4, 0.1


def fine_tuned(data: Path, corpus: str) -> dict[str, Any]:
    """Accuracy on dev and test, at the best epoch on dev."""
    train, dev, test = (read_split(data, corpus, split) for split in ("train", "dev", "test"))
    labels = sorted({row["labels"][0] for row in (*train, *dev, *test)})
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_TRANSFORMER)
    model = AutoModelForSequenceClassification.from_pretrained(
        DEFAULT_TRANSFORMER, num_labels=len(labels), dtype="float32", attention_probs_dropout_prob=0.0
    )
    # The table is nine tenths of the weights, and a few hundred documents touch little of it.
    model.get_input_embeddings().requires_grad_(False)
    steps = _EPOCHS * -(-len(train) // _BATCH)
    optimizer = torch.optim.AdamW(
        [parameter for parameter in model.parameters() if parameter.requires_grad], _RATE, fused=True
    )
    schedule = get_linear_schedule_with_warmup(optimizer, int(_WARM_UP * steps), steps)

    def run(rows: Sequence[Row]) -> tuple[torch.Tensor, torch.Tensor]:
        """Logits (rows, labels) and true labels (rows,)."""
        inputs = tokenizer(
            [*map(full_text, rows)], truncation=True, max_length=_TOKENS, padding=True, return_tensors="pt"
        )
        with torch.autocast("cpu", enabled=torch.ops.mkldnn._is_mkldnn_bf16_supported()):
            logits = model(**inputs).logits.float()
        return logits, torch.tensor([labels.index(row["labels"][0]) for row in rows])

    @torch.no_grad()
    def accuracy(rows: list[Row]) -> float:
        model.eval()
        batches = (run(rows[start : start + _BATCH]) for start in range(0, len(rows), _BATCH))
        return sum(int((logits.argmax(1) == truth).sum()) for logits, truth in batches) / len(rows)

    best = {"dev": -1.0}
    for _ in range(_EPOCHS):
        model.train()
        for chosen in torch.randperm(len(train)).split(_BATCH):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(*run([train[index] for index in chosen])).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
        if (score := accuracy(dev)) >= best["dev"]:
            best = {"dev": score, "test": accuracy(test)}
    return best
