"""Every key of a run's config. docs/config.md is generated from these classes."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

T = TypeVar("T")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _under(key: str) -> BeforeValidator:
    """Lets a bare value stand for a mapping with one key."""
    return BeforeValidator(lambda value: value if isinstance(value, dict | BaseModel) else {key: str(value)})


def _count_or_fraction(value: Any) -> Any:
    number = (int(value) if value.isdecimal() else float(value)) if isinstance(value, str) else value
    if not isinstance(number, int | float) or not number > 0 or (isinstance(number, float) and number > 1):
        raise ValueError("give a count such as 500, or a fraction such as 0.1")
    return number


OneOrMore = Annotated[list[T], BeforeValidator(_listed)]
Files = Annotated[list[str], BeforeValidator(lambda value: [str(path) for path in _listed(value)])]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, frozen=True)


class EncoderChoice(Settings):
    """An encoder's name; its other keys go to the encoder."""

    model_config = ConfigDict(extra="allow")
    name: str


Encoder = Annotated[EncoderChoice, _under("name")]


class ModelSettings(Settings):
    share: Literal["none", "encoders", "attention", "both"] = Field(
        default="both", description="The layers that all languages have in common."
    )
    encoder: Encoder = Field(
        default=EncoderChoice(name="dense"),
        description="`dense`, `gru`, `bigru`, `identity` or an installed one; "
        "`{name: …, option: …}` passes options.",
    )
    word_encoder: Encoder | None = Field(default=None, description="Replaces `encoder` over words.")
    sentence_encoder: Encoder | None = Field(default=None, description="Replaces `encoder` over sentences.")
    pooling: Literal["attention", "mean", "max"] = Field(
        default="attention", description="How words become a sentence, and sentences a document."
    )
    attention: Literal["softmax", "entmax", "sparsemax"] = Field(
        default="softmax", description="How scores become weights; the last two can give exactly 0."
    )
    residuals: bool = Field(
        default=True, description="Learn a correction for each token that a language uses."
    )
    lexical: bool = Field(default=True, description="Add a linear model on character n-grams to the logits.")
    style: bool = Field(
        default=True,
        description="Let the lexical term see capitals, punctuation and short words, if dev gains.",
    )
    hidden_size: int = Field(default=128, ge=1, description="An encoder's width, for each direction.")
    attention_size: int | None = Field(
        default=32, ge=1, description="The attention's width; null is the encoder's."
    )
    activation: Literal["tanh", "relu"] = Field(
        default="tanh",
        description="Of dense encoders and attention. With `relu` a score has a bias and is rectified.",
    )
    input_scale: float = Field(
        default=4, gt=0, description="The length at which token vectors enter the word encoder."
    )
    layer_norm: bool = Field(default=True, description="Normalise sentence and document vectors.")
    dropout: float = Field(default=0.3, ge=0, lt=1, description="On sentence and document vectors.")
    flat: bool = Field(default=False, description="Read each document as one sentence.")
    max_sentences: int | None = Field(
        default=None, ge=1, description="Sentences read of a document; null is all."
    )
    max_tokens: int | None = Field(default=None, ge=1, description="Tokens read of a sentence; null is all.")


class TrainingSettings(Settings):
    seed: int = Field(default=0, ge=0, lt=2**32, description="The same seed gives the same model.")
    max_epochs: int = Field(
        default=8, ge=1, description="The schedule's length; the best weights on dev are kept."
    )
    min_epoch_steps: int = Field(
        default=30, ge=1, description="A small corpus is repeated to fill this many steps."
    )
    batch_size: int = Field(
        default=32, ge=1, description="Documents of one language in a step, on each process."
    )
    batch_tokens: int = Field(
        default=32_768, ge=1, description="The most tokens in such a batch, bar one long document."
    )
    languages_per_step: int = Field(default=2, ge=1, description="How many batches a step mixes.")
    balance: float = Field(
        default=0.3,
        ge=0,
        le=1,
        description="0 draws languages by their size, and 1 draws them equally often.",
    )
    scarce_below: int = Field(
        default=300,
        ge=0,
        description="A language with fewer training documents gets no residuals, is repeated more, "
        "and learns from its labels' names too.",
    )
    optimizer: Literal["adamw", "adam", "sgd"] = Field(
        default="adamw", description="`sgd` has a momentum of 0.9."
    )
    learning_rate: float = Field(
        default=5e-3, gt=0, description="Residuals and learned vectors take a multiple of it."
    )
    schedule: Literal["linear", "constant"] = Field(
        default="linear", description="`linear` warms up, then decays to 0."
    )
    word_dropout: float = Field(
        default=0.6, ge=0, lt=1, description="The share of tokens left out of a training document."
    )
    sampled_tokens: int | None = Field(
        default=400,
        ge=1,
        description="A longer document gives random sentences, about this many tokens, each epoch.",
    )
    code_switching: bool = Field(
        default=True,
        description="With one or two languages, swap some tokens for their `multilingual` neighbours.",
    )
    accelerator: str = Field(default="auto", description="As in Lightning.")
    devices: int | list[int] | Literal["auto"] = Field(
        default="auto", description="As in Lightning; under torchrun or SLURM, `auto` follows the launcher."
    )
    num_nodes: int | None = Field(
        default=None, ge=1, description="As in Lightning; null follows the launcher."
    )
    precision: str = Field(
        default="auto", description="As in Lightning; `auto` is `bf16-mixed` on GPUs that have it."
    )
    logger: OneOrMore[Literal["csv", "tensorboard", "mlflow", "wandb"]] = Field(
        default=[], description="Where metrics also go while training runs; logs are written to `MODEL.logs`."
    )
    checkpoint_seconds: float = Field(
        default=60, ge=0, description="How often a checkpoint for `--resume` is written."
    )


class Alignment(Settings):
    to: str = Field(description="Another language of the model, or `multilingual`.")
    dictionary: str | None = Field(
        default=None, description="A bilingual word list; without one, identical strings."
    )


class EmbeddingSettings(Settings):
    source: str = Field(
        default="multilingual", description="`multilingual`, `learned`, `fasttext` or a vector file."
    )
    align: Alignment | None = Field(default=None, description="Map word vectors into another space.")
    size: int | None = Field(
        default=None,
        ge=1,
        description="The vocabulary: 16,000 pieces if `learned`, the first 200,000 words of a file.",
    )
    width: int | None = Field(
        default=None, ge=1, description="Of `learned` (128) and `fasttext` (100) vectors."
    )


class ColumnSettings(Settings):
    id: str | None = Field(default=None, description="The document's identifier.")
    lang: str | None = Field(default=None, description="Its language.")
    date: str | None = Field(default=None, description="Its date, for `split: {by: date}`.")
    title: str | None = Field(default=None, description="Its headline.")
    text: OneOrMore[str] = Field(default=[], description="Its text; several columns are joined.")
    labels: str | None = Field(default=None, description="Its labels.")


class SplitSettings(Settings):
    by: Literal["random", "date"] = Field(
        default="random", description="`date` holds out the newest documents."
    )
    dev: float = Field(default=0.1, ge=0, lt=1, description="The share for dev, where there is no dev file.")
    test: float = Field(default=0, ge=0, lt=1, description="The share for test, where there is no test file.")

    @model_validator(mode="after")
    def _leaves_training_data(self) -> "SplitSettings":
        if self.dev + self.test >= 1:
            raise ValueError("dev and test leave nothing to train on; make their sum less than 1")
        return self


class LabelSettings(Settings):
    min_count: int = Field(
        default=1, ge=1, description="Drop labels with fewer training documents than this."
    )
    exclude: OneOrMore[str] = Field(default=[], description="Labels to drop.")
    rename: dict[str, str] = Field(default={}, description="Old name to new name; several may merge.")


class LanguageSettings(Settings):
    train: Files = Field(default=[], description="Files, folders or globs to learn from.")
    dev: Files = Field(default=[], description="To choose weights, thresholds and calibration on.")
    test: Files = Field(default=[], description="Only scored.")
    unlabelled: Files = Field(
        default=[], description="Text to adapt a language without `train` to; no label is read."
    )
    label_set: str | None = Field(
        default=None, description="Languages that give the same name share one classifier."
    )
    multi_label: bool | None = Field(default=None, description="Null follows the training documents.")
    weight: float = Field(default=1, gt=0, description="The weight of this language's loss.")
    sample: Annotated[int | float, BeforeValidator(_count_or_fraction)] | None = Field(
        default=None, description="Train on a seeded sample: a count or a fraction."
    )
    encoding: str | None = Field(default=None, description="Of the files; null detects it.")
    delimiter: str | None = Field(default=None, description="Between columns; null detects it.")
    label_separator: str | None = Field(
        default=None, description="Between labels, or `none`; null detects it."
    )
    sheet: str | None = Field(default=None, description="Of a workbook; null finds the one with documents.")
    embeddings: Annotated[EmbeddingSettings, _under("source")] = EmbeddingSettings()
    columns: ColumnSettings = ColumnSettings()
    split: SplitSettings = SplitSettings()
    labels: LabelSettings = LabelSettings()


FILE_KEYS = ("train", "dev", "test", "unlabelled")


class Config(LanguageSettings):
    preset: Literal["default", "yang2016", "pappas2017"] = Field(
        default="default", description="The defaults of `model` and `training`."
    )
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    languages: dict[str, LanguageSettings] = Field(
        default={}, description="Each language's own keys, by its code."
    )

    def files(self) -> list[str]:
        """The documents' paths, as given."""
        return [
            path
            for own in (self, *self.languages.values())
            for key in FILE_KEYS
            for path in getattr(own, key)
        ]

    def language(self, code: str | None) -> LanguageSettings:
        """A language's keys over those of the top level. The top level's files are not among them."""
        merged = self.model_dump(include=set(LanguageSettings.model_fields) - set(FILE_KEYS))
        if code in self.languages:
            for key, value in self.languages[code].model_dump(exclude_unset=True).items():
                adds = key in ("columns", "split", "labels") or (
                    key == "embeddings" and "source" not in value
                )
                merged[key] = merged[key] | value if adds else value
        return LanguageSettings.model_validate(merged)
