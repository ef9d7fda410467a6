"""Check a request before it is parsed: its token, then the type and the size of its body."""

import asyncio
import base64
import hmac
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mhan.server import limits
from mhan.server.problems import REFUSED, refusal
from mhan.server.schemas import Query

# None of these says anything about the model.
_OPEN_PATHS = ("/", "/review", "/health", "/openapi.json")
_JSON, _FORM = ("JSON", "application/json"), ("a form", "application/x-www-form-urlencoded")
_FORM_PATH = re.compile(r"/v1/projects/.*/suggest")


class Gate:
    """A valid query goes straight to `predict`, since FastAPI's routing costs more than a document."""

    def __init__(
        self, app: ASGIApp, token: str | None, predict: Callable[[Query], Awaitable[Response]]
    ) -> None:
        self._app, self._token, self._predict = app, token, predict

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            if scope["path"] not in _OPEN_PATHS:
                self._check_token(request.headers)
            body = await _read_body(request) if request.method == "POST" else b""
            if body and scope["path"] == "/v1/predict" and (query := _valid(body)):
                return await (await self._predict(query))(scope, receive, send)
        except REFUSED as error:
            return await (await refusal(request, error))(scope, receive, send)
        except ClientDisconnect:
            return None
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    def _check_token(self, headers: Headers) -> None:
        if self._token is None:
            return
        if not hmac.compare_digest(_given_token(headers), self._token.encode()):
            reason = "the token is missing or wrong; send `Authorization: Bearer TOKEN`"
            raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})


def _given_token(headers: Headers) -> bytes:
    """Annif's client and Label Studio can send a token only as the password in a URL."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.strip().encode() if scheme.lower() == "bearer" else b""


def _valid(body: bytes) -> Query | None:
    try:
        return Query.model_validate_json(body)
    except ValidationError:  # The route will say why.
        return None


async def _read_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"the body is over {limits.BODY_BYTES:,} bytes; send fewer documents")
    if int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
        raise too_large
    # Another site's page cannot send JSON unless the server agrees, and it never does. It can send a form,
    # which only Annif's `suggest` takes; that changes nothing, and the page cannot read the answer.
    kind, media_type = _FORM if _FORM_PATH.fullmatch(request.scope["path"]) else _JSON
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != media_type:
        raise HTTPException(415, f"send {kind}, with `Content-Type: {media_type}`")
    body = bytearray()
    try:
        async with asyncio.timeout(limits.BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limits.BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {limits.BODY_SECONDS} seconds") from None
    return bytes(body)
