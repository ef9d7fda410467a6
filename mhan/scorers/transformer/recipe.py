"""What an encoder's sentence-transformers files say about how to use it.

Whatever cannot be followed raises a ValueError with the reason.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from huggingface_hub import get_cached_repo_tree, hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError

from mhan.scorers.transformer.pooling import LAYERS
from mhan.scorers.transformer.pretrained import AFTER_POOLING
from mhan.system.arrays import Arrays

# Our name for each pooling, with its name and its older flag in the files. Flags are joined in this order.
_POOLINGS = (
    ("first", "cls", "pooling_mode_cls_token"),
    ("max", "max", "pooling_mode_max_tokens"),
    ("mean", "mean", "pooling_mode_mean_tokens"),
    ("mean_sqrt_len", "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    ("weighted_mean", "weightedmean", "pooling_mode_weightedmean_tokens"),
    ("last", "lasttoken", "pooling_mode_lasttoken"),
)
# Settings that are followed only if they are empty or have these values.
_ASSUMED_OF_ENCODER = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
} | dict.fromkeys(("processing_kwargs", "config_args", "config_kwargs", "tokenizer_args", "processor_kwargs"))
_ASSUMED_OF_LAYER = {
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
    "use_residual": False,
}


@dataclass
class Recipe:
    """`subfolder` holds the encoder itself. `pooling` is None if no file names one."""

    pooling: str | None = None
    subfolder: str = ""
    layers: list[str] = field(default_factory=list)
    weights: Arrays = field(default_factory=dict)
    prompt: str = ""
    pools_prompt: bool = True
    lower_case: bool = False
    max_tokens: int | None = None
    max_width: int | None = None


@dataclass(frozen=True)
class Files:
    """An encoder's files, in a folder or on the Hugging Face Hub."""

    name: str
    revision: str | None

    def find(self, *parts: str) -> Path | None:
        """Give a file's path, or None if it does not exist. Raise if that cannot be known offline."""
        file = "/".join(filter(None, parts))
        if Path(self.name).is_dir():
            return path if (path := Path(self.name, file)).exists() or path.is_symlink() else None
        if self._listed is not None:
            return (
                Path(hf_hub_download(self.name, file, revision=self.revision))
                if file in self._listed
                else None
            )
        # The Hub's cache also notes which of the files that were asked for do not exist.
        if (cached := try_to_load_from_cache(self.name, file, revision=self.revision)) is None:
            raise ValueError(f"it is no folder, and there is no connection to look for its {file}")
        return Path(cached) if isinstance(cached, str) else None

    @cached_property
    def _listed(self) -> set[str] | None:
        """The names of its files on the Hub. Any snapshot leaves them in the cache, for use offline too."""
        with suppress(LocalEntryNotFoundError):
            snapshot_download(self.name, revision=self.revision, allow_patterns="config.json")
        with suppress(CachedRepoTreeNotFoundError):
            return {file.path for file in get_cached_repo_tree(self.name, revision=self.revision)}
        return None

    def read(self, *parts: str) -> Any:
        """A JSON file's content, or None if there is no such file."""
        path = self.find(*parts)
        try:
            return path and json.loads(path.read_bytes())
        except ValueError:
            raise ValueError(f"{path} is not JSON") from None


def read_recipe(files: Files) -> Recipe:
    if listed := files.read("modules.json"):
        modules = [(_kind(module["type"]), module["path"]) for module in listed]
    elif files.find("1_Pooling", "config.json"):
        modules = [("Transformer", ""), ("Pooling", "1_Pooling")]
    else:
        return Recipe()
    if (kinds := [kind for kind, _ in modules])[:2] != ["Transformer", "Pooling"]:
        raise ValueError(f"its modules are {', '.join(kinds)}, and do not start with Transformer and Pooling")
    (_, subfolder), (_, pooling_folder), *layers = modules
    encoder = _settings(files, subfolder, "sentence_bert_config.json", _ASSUMED_OF_ENCODER)
    whole = _settings(files, "", "config_sentence_transformers.json", {"model_type": "SentenceTransformer"})
    if not (pooling := files.read(pooling_folder, "config.json")):
        raise ValueError(f"{pooling_folder}/config.json is missing")
    recipe = Recipe(
        _pooling(pooling),
        subfolder,
        prompt=whole["prompts"][name] if (name := whole.get("default_prompt_name")) else "",
        pools_prompt=pooling.get("include_prompt", True),
        lower_case=encoder.get("do_lower_case", False),
        max_tokens=encoder.get("max_seq_length"),
        max_width=whole.get("truncate_dim"),
    )
    for kind, folder in layers:
        _add_layer(recipe, files, kind, folder)
    # Every state is normalised in the end.
    if recipe.layers[-1:] == ["Normalize"]:
        recipe.layers.pop()
    return recipe


def _kind(module_type: str) -> str:
    if not module_type.startswith("sentence_transformers."):
        raise ValueError(f"its module {module_type} needs code of its own")
    return module_type.rpartition(".")[2]


def _settings(files: Files, folder: str, name: str, assumed: dict[str, Any]) -> dict[str, Any]:
    settings = files.read(folder, name) or {}
    for key, value in assumed.items():
        if settings.get(key) and settings[key] != value:
            raise ValueError(f"mhan cannot follow `{key}` in its {Path(folder, name)}")
    return settings


def _pooling(settings: dict[str, Any]) -> str:
    names = {mode: name for name, mode, _ in _POOLINGS}
    modes = (
        settings.get("pooling_mode") or [mode for _, mode, flag in _POOLINGS if settings.get(flag)] or "mean"
    )
    modes = [modes] if isinstance(modes, str) else modes
    if unknown := [mode for mode in modes if mode not in names]:
        raise ValueError(f"mhan lacks its pooling, {unknown[0]}")
    return "+".join(names[mode] for mode in modes)


def _add_layer(recipe: Recipe, files: Files, kind: str, folder: str) -> None:
    if kind not in ("Dense", "Normalize", "Dropout"):
        raise ValueError(f"mhan lacks its module {kind}")
    settings = _settings(files, folder, "config.json", _ASSUMED_OF_LAYER)
    if kind == "Normalize":
        recipe.layers.append(kind)
    if kind != "Dense":
        return
    activation = settings.get("activation_function", "torch.nn.Tanh")
    if not activation.startswith("torch.") or (name := activation.rpartition(".")[2]) not in LAYERS:
        raise ValueError(f"mhan lacks its activation, {activation}")
    if settings and (path := files.find(folder, "model.safetensors")):
        tensors = safetensors.torch.load_file(path)
    elif settings and (path := files.find(folder, "pytorch_model.bin")):
        tensors = torch.load(path, map_location="cpu", weights_only=True)
    else:
        raise ValueError(f"the config or the weights of {folder} are missing")
    for part in ("weight", "bias") if settings.get("bias", True) else ("weight",):
        if f"linear.{part}" not in tensors:
            raise ValueError(f"{path} lacks linear.{part}")
        recipe.weights[f"{AFTER_POOLING}.{len(recipe.layers)}.{part}"] = (
            tensors[f"linear.{part}"].half().numpy()
        )
    recipe.layers += ["Linear", name]
