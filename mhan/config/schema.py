"""Every key of a run's config. docs/config.md is generated from these classes."""

from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from mhan.config.choices import ATTENTIONS, PASSED_ENCODERS
from mhan.system.devices import Device

T = TypeVar("T")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _under(key: str) -> BeforeValidator:
    """Let a bare value stand for a mapping with one key."""
    return BeforeValidator(lambda value: value if isinstance(value, dict | BaseModel) else {key: str(value)})


def _count_or_fraction(value: Any) -> Any:
    number = (int(value) if value.isdecimal() else float(value)) if isinstance(value, str) else value
    if not isinstance(number, int | float) or not number > 0 or (isinstance(number, float) and number > 1):
        raise ValueError("give a count such as 500, or a fraction such as 0.1")
    return number


_OR_NO_KEYS = BeforeValidator(lambda value: {} if value is None else value)
PathText = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, PurePath) else value)]
OneOrMore = Annotated[list[T], BeforeValidator(_listed)]
Files = Annotated[list[str], BeforeValidator(lambda value: [str(path) for path in _listed(value)])]


def _key(default: Any, meaning: str, **limits: Any) -> Any:
    return Field(default, description=meaning, **limits)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, frozen=True, defer_build=True
    )


class EncoderChoice(Section):
    """An encoder's name; its other keys go to the encoder."""

    model_config = ConfigDict(extra="allow")
    name: str


def _with_class_named(value: Any) -> Any:
    """Replace an encoder that is given as a class by its name, so that the config can be stored."""
    keys = value if isinstance(value, dict) else {"name": value}
    if not isinstance(kind := keys.get("name"), type):
        return value
    PASSED_ENCODERS[name := f"{kind.__module__}:{kind.__qualname__}"] = kind
    return keys | {"name": name}


Encoder = Annotated[EncoderChoice, _under("name"), BeforeValidator(_with_class_named)]


DEFAULT_TRANSFORMER = "ibm-granite/granite-embedding-107m-multilingual"
DEFAULT_REVISION = "d6cffd338414d6a1c1f5decfad5fec62eebc90d5"


class TransformerSettings(Section):
    name: PathText = _key(DEFAULT_TRANSFORMER, "An encoder on the Hugging Face Hub, or a folder.")
    revision: str | None = _key(None, "Its commit or branch on the Hub; the default encoder's is pinned.")
    prefix: str | None = _key(None, "Text to put before each passage; null is the encoder's default prompt.")
    cascade: bool = _key(
        True, "In a trained language, read only the documents that the fast scorers are unsure of."
    )
    fine_tune: bool = _key(False, "Train its layers too.")
    learning_rate: float = _key(5e-5, "Of those layers.", gt=0)
    quantise: bool = _key(True, "On a CPU, run it with 8-bit weights if its states bear that.")
    max_passages: int | None = _key(
        None, "Passages (about 256 tokens) that it reads of a document; null is all.", ge=1
    )
    title_passage: bool = _key(True, "Also read the title by itself, as one more passage.")


class ModelSettings(Section):
    share: Literal["none", "encoders", "attention", "both"] = _key(
        "both", "The layers that all languages have in common."
    )
    encoder: Encoder = _key(
        EncoderChoice(name="adapter"),
        "`adapter`, `dense`, `gru`, `bigru`, `identity` or an installed one; "
        "`{name: …, option: …}` passes options.",
    )
    word_encoder: Encoder | None = _key(None, "Replaces `encoder` over words.")
    sentence_encoder: Encoder | None = _key(None, "Replaces `encoder` over sentences.")
    pooling: Literal["attention", "mean", "max"] = _key(
        "attention", "How words become a sentence, and sentences a document."
    )
    attention: Literal[*ATTENTIONS] = _key(  # type: ignore[valid-type]
        "softmax", "How scores become weights; `entmax` and `sparsemax` can give exactly 0."
    )
    rectified_scores: bool = _key(
        False, "Add a bias to attention scores and cut them off at 0, as Pappas's models do."
    )
    attention_prior: bool = _key(
        True, "Attention starts by favouring rare tokens, and early and long sentences."
    )
    label_vectors: bool = _key(
        True, "Start each label's weights as the vector of its name and its documents."
    )
    residuals: bool = _key(
        True, "Learn a correction to the frozen vector of each token that a language uses."
    )
    lexical: bool = _key(True, "Add a linear model on character n-grams to the logits.")
    style: bool = _key(True, "Let the linear model see capitals, punctuation and short words, if dev gains.")
    solver: Literal["auto", "flat", "tree"] = _key(
        "auto",
        "`flat` scores every label; `tree` searches a label tree, for thousands of labels. "
        "`auto` chooses by the numbers of labels and documents.",
    )
    transformer: Annotated[TransformerSettings, _under("name")] | None = _key(
        None, "Add a network on a pretrained transformer to the logits."
    )
    hidden_size: int = _key(
        128, "An encoder's width, for each direction. An adapter has a quarter of it.", ge=1
    )
    attention_size: int | None = _key(32, "The attention's width; null is the encoder's.", ge=1)
    activation: Literal["tanh", "relu"] = _key(
        "tanh", "Of dense encoders, and of the attention's hidden layer."
    )
    input_scale: float = _key(4, "Token vectors, of length 1, are multiplied by this.", gt=0)
    layer_norm: bool = _key(True, "Normalise sentence and document vectors.")
    dropout: float = _key(0.1, "On sentence and document vectors.", ge=0, lt=1)
    noise: float = _key(1, "The length of the random vector that training adds to each token's.", ge=0)
    flat: bool = _key(False, "Read each document as one sentence.")
    max_sentences: int | None = _key(None, "Sentences read of a document; null is all.", ge=1)
    max_words: int | None = _key(None, "Words read of a sentence; null is all.", ge=1)
    max_tokens: int | None = _key(
        None, "Tokens (often parts of words) read of a sentence; null is all.", ge=1
    )

    @property
    def encoder_over_words(self) -> EncoderChoice:
        return self.word_encoder or self.encoder

    @property
    def encoder_over_sentences(self) -> EncoderChoice:
        return self.sentence_encoder or self.encoder

    @property
    def adapter_size(self) -> int:
        return -(-self.hidden_size // 4)

    @property
    def over_passages(self) -> "ModelSettings":
        """The settings of the network on a transformer's states. Its probe already knows the labels'
        names."""
        sentences = self.encoder_over_sentences
        changes = {
            "word_encoder": EncoderChoice(name="identity"),
            "sentence_encoder": EncoderChoice(name="dense") if sentences.name == "adapter" else sentences,
        }
        return self.model_copy(
            update=changes | {"attention_prior": False, "label_vectors": False, "noise": 0}
        )

    @property
    def reading(self) -> dict[str, int | None]:
        """The keys that say how much of a document is read, and in which units."""
        return self.model_dump(include={"flat", "max_sentences", "max_words", "max_tokens"})


class TrainingSettings(Section):
    seed: int = _key(0, "The same seed gives the same model.", ge=0, lt=2**32)
    max_epochs: int = _key(8, "The schedule's length; the best weights on dev are kept.", ge=1)
    min_epoch_steps: int = _key(30, "A small corpus is repeated to fill this many steps.", ge=1)
    batch_size: int = _key(32, "Documents of one language in a step, on each process.", ge=1)
    batch_tokens: int = _key(32_768, "The most tokens in such a batch, unless it is one long document.", ge=1)
    languages_per_step: int = _key(2, "How many batches a step mixes.", ge=1)
    balance: float = _key(0.3, "0 draws languages by their size, and 1 draws them equally often.", ge=0, le=1)
    scarce_below: int = _key(
        300,
        "A language with fewer training documents gets no residuals, is repeated more, "
        "and learns from its labels' names too.",
        ge=0,
    )
    optimizer: Literal["adamw", "adam", "sgd"] = _key("adamw", "`sgd` has a momentum of 0.9.")
    learning_rate: float = _key(
        5e-3,
        "The optimiser's peak rate, of which [each part takes a multiple](training.md#learning-rates).",
        gt=0,
    )
    schedule: Literal["linear", "constant"] = _key("linear", "`linear` warms up, then decays to 0.")
    start_at_priors: bool = _key(True, "Start each label's bias at its share of the training documents.")
    word_dropout: float = _key(0.3, "The share of tokens left out of a training document.", ge=0, lt=1)
    sampled_tokens: int | None = _key(
        400, "A longer document gives random sentences, about this many tokens, each epoch.", ge=1
    )
    code_switching: bool = _key(
        True, "With one or two languages, swap some tokens for their `multilingual` neighbours."
    )
    accelerator: str = _key("auto", "As in Lightning.")
    devices: int | list[int] | Literal["auto"] = _key(
        "auto", "As in Lightning; under torchrun or SLURM, `auto` follows the launcher."
    )
    num_nodes: int | None = _key(None, "As in Lightning; null follows the launcher.", ge=1)
    workers: int | None = _key(
        None, "Processes that build batches ahead, on Linux; null is up to 4 for a GPU and 0 for a CPU.", ge=0
    )
    precision: str = _key("auto", "As in Lightning; `auto` is `bf16-mixed` on GPUs that have it.")
    logger: OneOrMore[Literal["csv", "tensorboard", "mlflow", "wandb"]] = _key(
        [], "Where metrics also go while training runs; logs are written to `MODEL.logs`."
    )
    checkpoint_seconds: float = _key(60, "How often a checkpoint for `--resume` is written.", ge=0)

    @property
    def device(self) -> Device:
        """Where every step of a run computes."""
        return Device(self.accelerator, self.devices)


class Alignment(Section):
    to: str = Field(description="Another language of the model, or `multilingual`.")
    dictionary: PathText | None = _key(None, "A bilingual word list; without one, identical strings.")


class EmbeddingSettings(Section):
    source: PathText = _key(
        "multilingual", "`multilingual`, `minilm`, `learned`, `fasttext` or a vector file."
    )
    align: Alignment | None = _key(None, "Map word vectors into another space.")
    size: int | None = _key(
        None, "The vocabulary: 16,000 pieces if `learned`, the first 200,000 words of a file.", ge=1
    )
    width: int | None = _key(None, "Of `learned` (128) and `fasttext` (100) vectors.", ge=1)


class ColumnSettings(Section):
    id: str | None = _key(None, "The document's identifier.")
    lang: str | None = _key(None, "Its language.")
    date: str | None = _key(None, "Its date, for `split: {by: date}`.")
    title: str | None = _key(None, "Its headline.")
    text: OneOrMore[str] = _key([], "Its text; several columns are joined.")
    labels: str | list[str] | None = _key(None, "Its labels: a column, or several of 0 and 1.")
    weight: str | None = _key(None, "[How much it counts](training.md#weights), or `none`.")


class SplitSettings(Section):
    by: Literal["random", "date"] = _key("random", "`date` holds out the newest documents.")
    dev: float = _key(0.1, "The share for dev, where there is no dev file.", ge=0, lt=1)
    test: float = _key(0, "The share for test, where there is no test file.", ge=0, lt=1)

    @model_validator(mode="after")
    def _leaves_training_data(self) -> "SplitSettings":
        if self.dev + self.test >= 1:
            raise ValueError("dev and test leave nothing to train on; make their sum less than 1")
        return self


class LabelSettings(Section):
    min_count: int = _key(1, "Drop labels with fewer training documents than this.", ge=1)
    exclude: OneOrMore[str] = _key([], "Labels to drop.")
    rename: dict[str, str] = _key({}, "Old name to new name; several may merge.")
    empty: Literal["skip", "negative"] = _key(
        "skip", "`negative` makes a document without labels an example of none."
    )


class LabelSetSettings(Section):
    column: str | None = _key(None, "The column of its labels; null is the set's own name.")
    vocabulary: PathText | None = _key(None, "A file of its labels' ids, names and parents.")


class LanguageSettings(Section):
    train: Files = _key([], "Files, folders or globs to learn from.")
    dev: Files = _key([], "To choose weights, thresholds and calibration on.")
    test: Files = _key([], "Only scored.")
    unlabelled: Files = _key([], "Text to adapt to, for a language that has no `train`. No label is read.")
    label_set: str | None = _key(None, "Languages that give the same name share one classifier.")
    label_sets: dict[str, Annotated[LabelSetSettings, _under("column"), _OR_NO_KEYS]] = _key(
        {}, "Several label sets for each document, by name."
    )
    vocabulary: PathText | None = _key(
        None, "A file of the labels' ids, names and parents, for the only label set."
    )
    multi_label: bool | None = _key(None, "Null follows the training documents.")
    weight: float = _key(1, "The weight of this language's loss.", gt=0)
    sample: Annotated[int | float, BeforeValidator(_count_or_fraction)] | None = _key(
        None, "Train on a seeded sample: a count or a fraction."
    )
    encoding: str | None = _key(None, "Of the files; null detects it.")
    delimiter: str | None = _key(None, "Between columns; null detects it.")
    label_separator: str | None = _key(None, "Between labels, or `none`; null detects it.")
    sheet: str | None = _key(None, "Of a workbook; null finds the one with documents.")
    query: str | None = _key(None, "The SELECT that gives the documents of a database among the files.")
    embeddings: Annotated[EmbeddingSettings, _under("source")] = EmbeddingSettings()
    columns: ColumnSettings = ColumnSettings()
    split: SplitSettings = SplitSettings()
    labels: LabelSettings = LabelSettings()


FILE_KEYS = ("train", "dev", "test", "unlabelled")


class Config(LanguageSettings):
    preset: Literal["default", "accurate", "yang2016", "pappas2017"] = _key(
        "default", "A set of defaults for the other keys."
    )
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    languages: dict[str, LanguageSettings] = _key({}, "Each language's own keys, by its code.")

    def files(self) -> list[str]:
        """List the documents' paths, as they were given."""
        return [
            path
            for settings in (self, *self.languages.values())
            for key in FILE_KEYS
            for path in getattr(settings, key)
        ]

    def language(self, code: str | None) -> LanguageSettings:
        """Merge a language's keys over those of the top level, leaving out the top level's files."""
        merged = self.model_dump(include=set(LanguageSettings.model_fields) - set(FILE_KEYS))
        if code in self.languages:
            for key, value in self.languages[code].model_dump(exclude_unset=True).items():
                adds = key in ("columns", "split", "labels") or (
                    key == "embeddings" and "source" not in value
                )
                merged[key] = merged[key] | value if adds else value
        return LanguageSettings.model_validate(merged)
