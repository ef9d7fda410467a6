"""Ask a language model through an OpenAI-compatible API."""

import logging
import os
import re
from typing import Any
from urllib.parse import urlsplit

from mhan.annotation.prompt import Answer, Question
from mhan.errors import MhanError, import_extra

KEY_VARIABLE = "MHAN_LLM_KEY"
# Until the server has answered once, a failure is more likely a wrong address than a busy server.
_FIRST_RETRIES, _RETRIES = 3, 8
# This leaves room for a model that reasons before it answers.
_LIMIT, _MOST_ANSWER_TOKENS = "max_completion_tokens", 2000
_ABOUT_THE_LIMIT = re.compile(rf"max_(completion_)?tokens|\b{_MOST_ANSWER_TOKENS} (in the completion|output)")
_SHOWN_CHARACTERS = 300
_BAD_REQUEST, _TOO_LARGE = (400, 422), 413
_ABOUT_THE_DOCUMENT = re.compile(r"context|too long|content.?(filter|policy|management)", re.IGNORECASE)
_CHECK_ADDRESS = "--llm is the base of the API, which usually ends in /v1"
_ADVICE = {
    401: f"check the key in {KEY_VARIABLE}",
    403: f"check the key in {KEY_VARIABLE}",
    404: f"check --llm-model and the address: {_CHECK_ADDRESS}",
}

logger = logging.getLogger(__name__)


class LanguageModel:
    """It may be asked from several threads. `tokens` has the server's count for each request."""

    def __init__(self, url: str, name: str) -> None:
        _check_address(url)
        self.url, self.name, self.tokens = url, name, list[int]()
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise MhanError(f"{KEY_VARIABLE} holds characters that no key has; copy the key again")
        self._openai = openai = import_extra("openai", "llm")
        # No redirect or proxy may take the text elsewhere, and OpenAI's variables are not for this server.
        ambient = re.findall(r"^\s*([^:\s]+)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""), re.M)
        omitted = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *ambient], openai.Omit())
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key or "none",
            default_headers=omitted | {"Authorization": f"Bearer {self._key or 'none'}"},
            http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=False),
        )
        self._unsupported: set[str] = set()
        self._has_answered = False

    def ask(self, question: Question) -> Answer:
        """A fault of this one answer is returned. One that every request would meet is raised."""
        wanted = {
            "response_format": question.response_format,
            "temperature": 0,
            _LIMIT: _MOST_ANSWER_TOKENS,
        }
        options = {name: value for name, value in wanted.items() if name not in self._unsupported}
        client = self._client.with_options(max_retries=_RETRIES if self._has_answered else _FIRST_RETRIES)
        try:
            completion = client.chat.completions.create(
                model=self.name, messages=question.messages, **options
            )
        except self._openai.APIStatusError as error:
            return self._after_error(question, list(options), error.status_code, error.response.text)
        except self._openai.APIConnectionError as error:
            cause = str(error.__cause__ or "") or str(error)
            raise self._failure(
                f"cannot be reached ({cause})", "check the address, and that the server runs"
            ) from None
        except ValueError:
            completion = None
        return self._read(question, completion)

    def _after_error(self, question: Question, options: list[str], status: int, text: str) -> Answer:
        """Servers differ in their options. The first request finds out, by leaving out what is refused."""
        named = [option for option in options if option in text]
        is_bad_request = status in _BAD_REQUEST
        # vLLM refuses a request if the room for the answer would overrun a short context.
        if is_bad_request and _LIMIT in options and _ABOUT_THE_LIMIT.search(text):
            self._unsupported.add(_LIMIT)
            return self.ask(question)
        if status == _TOO_LARGE or (
            is_bad_request and (self._has_answered or _ABOUT_THE_DOCUMENT.search(text))
        ):
            return Answer(fault="rejected by the server")
        refused = named or [option for option in options if is_bad_request and option == "response_format"]
        if refused and not self._has_answered:
            logger.info("The server refused the request, so it is tried without %s", " and ".join(refused))
            self._unsupported.update(refused)
            return self.ask(question)
        advice = _ADVICE.get(status, "run the same command again to go on")
        if status < min(_BAD_REQUEST):
            advice = "a redirect is not followed, so give the final address"
        raise self._failure(f"answered {status} {text}", advice) from None

    def _read(self, question: Question, completion: Any) -> Answer:
        """The client library does not check what a server sends."""
        try:
            choice = completion.choices[0]
            content, refusal = choice.message.content, choice.message.refusal
        except (AttributeError, LookupError, TypeError):
            if self._has_answered:
                return Answer(fault="no chat completion")
            raise self._failure("did not answer with a chat completion", _CHECK_ADDRESS) from None
        self._has_answered = True
        if isinstance(tokens := getattr(completion.usage, "total_tokens", None), int):
            self.tokens.append(tokens)
        if refusal or choice.finish_reason == "content_filter":
            return Answer(fault="refused")
        if choice.finish_reason == "length":
            return Answer(fault="cut off")
        return question.read(content if isinstance(content, str) else "")

    def _failure(self, what: str, advice: str) -> MhanError:
        """A server may repeat the key in its message."""
        what = " ".join((what.replace(self._key, "…") if self._key else what).split())
        return MhanError(f"{self.url} {what[:_SHOWN_CHARACTERS]}; {advice}")


def _check_address(url: str) -> None:
    """The address is shown and logged, so it may hold no secret. A bad one is not repeated."""
    try:
        parts = urlsplit(url)
        is_address = (
            parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
        )
    except ValueError:
        is_address = False
    if not is_address:
        raise MhanError("--llm is no address; give one such as http://localhost:8000/v1")
    if "@" in parts.netloc or parts.query:
        raise MhanError(f"--llm may hold no password and no query; put the key in {KEY_VARIABLE}")
