"""What each preset changes from the schema's defaults."""

from typing import Any

# Everything that the default preset adds to the papers is turned off here.
_PUBLISHED_MODEL = {
    "encoder": "dense",
    "attention_prior": False,
    "label_vectors": False,
    "noise": 0,
    "residuals": False,
    "lexical": False,
    "style": False,
    "input_scale": 1,
    "layer_norm": False,
    "dropout": 0,
    "attention_size": None,
}
_PUBLISHED_TRAINING = {
    "schedule": "constant",
    "word_dropout": 0,
    "sampled_tokens": None,
    "code_switching": False,
    "scarce_below": 0,
    "start_at_priors": False,
    "balance": 1,
}
# The papers' presets read the plain table, for which their rates were chosen.
_PUBLISHED_EMBEDDINGS = {"source": "minilm"}

# The rates and the epochs were chosen on dev, for corpora far smaller than the papers'.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "accurate": {"model": {"transformer": {}}},
    "yang2016": {
        "embeddings": _PUBLISHED_EMBEDDINGS,
        "model": {**_PUBLISHED_MODEL, "encoder": "bigru", "hidden_size": 50},
        "training": {
            **_PUBLISHED_TRAINING,
            "optimizer": "sgd",
            "learning_rate": 0.3,
            "batch_size": 64,
            "max_epochs": 12,
        },
    },
    "pappas2017": {
        "embeddings": _PUBLISHED_EMBEDDINGS,
        "model": {
            **_PUBLISHED_MODEL,
            "share": "attention",
            "hidden_size": 100,
            "activation": "relu",
            "rectified_scores": True,
            "max_sentences": 30,
            "max_words": 30,
        },
        "training": {
            **_PUBLISHED_TRAINING,
            "optimizer": "adam",
            "learning_rate": 3e-3,
            "batch_size": 16,
            "languages_per_step": 8,
            "max_epochs": 6,
        },
    },
}
