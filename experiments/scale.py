"""What training costs at the paper's size, and what the ragged biGRU saves."""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import mhan
from experiments.costs import in_scratch
from experiments.harness import Bench, Result, Table, main
from experiments.processes import folder_megabytes, run_mhan, write_json_lines
from experiments.suites import SUITES, Row, read_split
from mhan.augmented.batch import BatchMaker, TokenBatch
from mhan.augmented.conversion import from_weights
from mhan.data.document import Document
from mhan.embeddings.tokenised import read_tokens
from mhan.kernels.ragged import bounds
from mhan.network.han import MHAN
from mhan.network.sharing import ALL_LANGUAGES
from mhan.text.word_cache import WordCache

_DOCUMENTS_A_LANGUAGE, _LABELS_A_LANGUAGE, _WORDS, _STRETCHES = 75_000, 625, 150, 3
_CHARACTERS_A_CHINESE_WORD = 2


def _spliced(rows: list[Row]) -> Iterator[dict[str, Any]]:
    """Distinct documents, each of a few stretches of real ones. A real one lends its number as a label."""
    generator, lang, size = random.Random(0), rows[0]["lang"], _WORDS // _STRETCHES
    unspaced = lang == "zh"
    sources = [list(row["text"]) if unspaced else row["text"].split(" ") for row in rows]
    size *= _CHARACTERS_A_CHINESE_WORD if unspaced else 1
    sources = [source for source in sources if len(source) >= size]
    for _ in range(_DOCUMENTS_A_LANGUAGE):
        chosen = generator.sample(range(len(sources)), _STRETCHES)
        starts = (generator.randint(0, len(sources[number]) - size) for number in chosen)
        words = [
            word
            for number, start in zip(chosen, starts, strict=True)
            for word in sources[number][start : start + size]
        ]
        yield {
            "text": ("" if unspaced else " ").join(words),
            "lang": lang,
            "labels": [f"tag {number % _LABELS_A_LANGUAGE}" for number in chosen],
        }


def _train_at_the_papers_size(bench: Bench, scratch: Path) -> Result:
    rows = (row for corpus in SUITES["news"] for row in _spliced(read_split(bench.data, corpus, "train")))
    path, model = write_json_lines(scratch / "archive.jsonl", rows), scratch / "model"
    trained = run_mhan("train", path, "--out", model, cache=scratch / "cache", one_thread=True)
    return trained | {
        "size": folder_megabytes(model),
        "labels": sum(map(len, mhan.load(model).label_sets.values())),
    }


def paper(bench: Bench) -> Table:
    """The default preset at the size of the Deutsche Welle corpus, on one thread."""
    run, languages = (
        in_scratch(bench, "scale/paper", partial(_train_at_the_papers_size, bench)),
        len(SUITES["news"]),
    )
    row = [languages, run["labels"], run["cpu_seconds"] / 60, run["megabytes"], run["size"]]
    header = ["documents", "languages", "labels", "CPU minutes", "peak MB", "model MB"]
    return Table(
        "scale-paper", header, [(f"{languages * _DOCUMENTS_A_LANGUAGE:,}", row)], "MB", 0, slice(3, None)
    )


def _padded(network: MHAN, batch: TokenBatch) -> Tensor:
    """The same layers over a grid of documents, sentences and tokens, each padded to the batch's longest."""

    def level(name: str, grid: Tensor, mask: Tensor) -> Tensor:
        attention = getattr(network.attention[ALL_LANGUAGES], name)
        states = getattr(network.encoders[ALL_LANGUAGES], name).gru(grid.transpose(0, 1))[0].transpose(0, 1)
        scores = attention.context(attention.projection(states).tanh()).masked_fill(~mask[..., None], -1e9)
        return (scores.softmax(1) * states).sum(1)

    sentences, tokens = int(batch.document_lengths.max()), int(batch.sentence_lengths.max())
    real_sentences = torch.arange(sentences) < batch.document_lengths[:, None]
    lengths = torch.zeros_like(real_sentences, dtype=torch.long).masked_scatter(
        real_sentences, batch.sentence_lengths
    )
    real_tokens = torch.arange(tokens) < lengths.view(-1, 1)
    grid = batch.vectors.new_zeros(*real_tokens.shape, batch.vectors.shape[1])
    grid[real_tokens] = batch.vectors[batch.tokens]
    encoded = level("word", grid, real_tokens).view(*real_sentences.shape, -1)
    return network.heads["en"](level("sentence", encoded, real_sentences))


def _bigru(bench: Bench) -> Result:
    rows = read_split(bench.data, "bbc/en", "train")[: 640 if bench.full else 64]
    stored = mhan.train(
        rows[:5], {"preset": "yang2016", "training.max_epochs": 1, "training.min_epoch_steps": 1}
    )._stored
    network, embedding = (
        from_weights(stored.spec, stored.network).requires_grad_(),
        stored.spec.embedding("en"),
    )
    segmented = WordCache("en").segment([Document(row["text"], row["title"]) for row in rows])
    tokenised = read_tokens(segmented, embedding, network.settings).documents
    make_batch = BatchMaker("en", ("en",), embedding.vectors, None)
    batches = [
        make_batch(tokenised.select(np.arange(*ends)))
        for ends in pairwise(bounds(np.full(len(rows) // 32, 32)))
    ]

    def rate(forward: Callable[[TokenBatch], Tensor]) -> float:
        forward(batches[0]).sum().backward()
        started = time.process_time()
        for batch in batches:
            forward(batch).sum().backward()
        return len(rows) / (time.process_time() - started)

    return {
        "padded": rate(partial(_padded, network)),
        "ragged": rate(lambda batch: network(batch).logits["en"]),
    }


def bigru(bench: Bench) -> Table:
    """Forward and backward passes of `yang2016` on one thread, over whole BBC articles in batches of 32."""
    torch.set_num_threads(1)
    rates = bench.remember("scale/bigru", partial(_bigru, bench))
    rows = [(name, [rate, rate / rates["padded"]]) for name, rate in rates.items()]
    return Table(
        "scale-bigru", ["biGRU", "documents a second", "ratio"], rows, "documents a second", plotted=slice(1)
    )


if __name__ == "__main__":
    main(__doc__, {"paper": paper, "bigru": bigru})
