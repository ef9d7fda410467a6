"""What requests and answers hold. OpenAPI is generated from these classes."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from mhan.batch.streaming import Request
from mhan.runtime.predictor import TOP_K
from mhan.server import limits
from mhan.server.answers import Question
from mhan.text.clean import clean

# A clipped emoji is replaced, as it is in a file.
Text = Annotated[str, BeforeValidator(lambda value: clean(value) if isinstance(value, str) else value)]
Name = Annotated[Text, Field(max_length=limits.NAME_CHARACTERS)]


Abstained = Annotated[
    Literal["uncertain", "unfamiliar", "uncalibrated", "drifted"] | None,
    Field(description="Under `auto`, why there is no answer."),
]


class InputDocument(BaseModel):
    """Other fields are ignored, so a line of a corpus can be sent as it is."""

    model_config = ConfigDict(strict=True)
    text: Text | None
    title: Text | None = None
    lang: str | None = Field(None, max_length=64, description="Detected if it is left out.")
    id: Text | int | None = Field(None, description="Returned as a string.")


class Query(BaseModel):
    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        json_schema_extra={"examples": [{"documents": [{"text": "Der FC Basel gewinnt.", "lang": "de"}]}]},
    )
    documents: list[InputDocument] = Field(max_length=limits.DOCUMENTS)
    label_set: str | None = Field(None, max_length=1000, description="Instead of each language's own.")
    top_k: int = Field(TOP_K, ge=1, description="How many scores to give.")
    threshold: float | None = Field(None, ge=0, le=1, description="Give only labels at least this probable.")
    auto: bool = Field(False, description="Give only the labels that `mhan calibrate` vouches for.")

    def question(self) -> Question:
        request = Request(self.label_set, self.top_k, self.threshold, self.auto, live=True)
        return Question(request, [vars(document) for document in self.documents])


class Decision(BaseModel):
    labels: list[str]
    scores: dict[str, float]
    abstained: Abstained = None


class Prediction(BaseModel):
    id: str | None
    lang: str | None
    label_set: str | None
    setting: Literal["supervised", "cross_label_set", "adapted", "zero_shot"] | None
    labels: list[str] = Field(description="The decision.")
    scores: dict[str, float] = Field(description="The best probabilities, highest first.")
    label_sets: dict[str, Decision] | None = Field(
        None, description="Where the language has several; the fields above describe the first."
    )
    names: dict[str, str] | None = Field(None, description="Of the labels, where a vocabulary gives them.")
    abstained: Abstained = None
    error: str | None = Field(None, description="Why the document has no labels; absent otherwise.")
    model: str = Field(description="The id of the model that answered.")


class Span(BaseModel):
    start: int = Field(description="In code points of `text`, or of the title, a line feed and `text`.")
    end: int


class Word(Span):
    weight: float = Field(description="Its share of the sentence's attention.")


class Sentence(Span):
    weight: float = Field(description="Its share of the document's attention.")
    words: list[Word]


class Evidence(Span):
    score: float = Field(description="What the word adds to the label's log-odds.")


class Explanation(Prediction):
    sentences: list[Sentence]
    evidence: dict[str, list[Evidence]] = Field(
        description="Every word for each label, highest first. `set: label` if an earlier set has it too."
    )


class Predictions(BaseModel):
    predictions: list[Prediction]


class Explanations(BaseModel):
    predictions: list[Explanation]


class Health(BaseModel):
    status: Literal["ok"]


class Problem(BaseModel):
    detail: str = Field(description="The reason.")
