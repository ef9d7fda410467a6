"""Turn errors into answers of the form `{"detail": "the reason"}`."""

import json
import re
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from mhan.errors import MhanError
from mhan.io.store import StoreError
from mhan.server import limits
from mhan.system.devices import FullGPUError
from mhan.text.clean import clean

_LONGEST_REASON = 1000
_ANNIF_PATH = re.compile(r"/v1/(|vocabs|detect-language|projects.*)", re.DOTALL)


class _Problem(JSONResponse):
    """On Annif's routes, a refusal takes the form of Annif's (RFC 7807), which has 400 for 422."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _ANNIF_PATH.fullmatch(scope["path"]):
            return await super().__call__(scope, receive, send)
        status = HTTPStatus(400 if self.status_code == 422 else self.status_code)
        content = {"type": "about:blank", "title": status.phrase, "status": status} | json.loads(
            bytes(self.body)
        )
        headers = {name: value for name, value in self.headers.items() if not name.startswith("content-")}
        return await JSONResponse(content, status.value, headers, "application/problem+json")(
            scope, receive, send
        )


def problem(status: int, reason: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return _Problem({"detail": clean(reason[:_LONGEST_REASON])}, status, headers)


def problem_from(error: MhanError) -> JSONResponse:
    """The request is at fault, unless the GPU is full or the store cannot be used."""
    return problem(503 if isinstance(error, FullGPUError | StoreError) else 422, str(error))


def busy() -> HTTPException:
    return HTTPException(503, "the server is busy; try again shortly", {"Retry-After": "1"})


def add_handlers(app: FastAPI) -> None:
    @app.exception_handler(MhanError)
    async def mistaken(request: Request, error: MhanError) -> JSONResponse:
        return problem_from(error)

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> JSONResponse:
        reason = error.detail
        if isinstance(error.__cause__, RecursionError):
            reason = "the JSON is nested too deeply"
        elif isinstance(error.__cause__, ValueError):
            reason = f"the body is not JSON in UTF-8: {error.__cause__}"
        return problem(error.status_code, reason, error.headers)

    # FastAPI's own handler repeats the input, and fails where that holds NaN or a lone surrogate.
    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][1:4])) or "the body"
        if first["type"] == "json_invalid":
            return problem(400, f"the body is not JSON: {first['ctx']['error']} (character {place})")
        if first["type"] == "too_long":
            return problem(413, f"a request may hold {limits.DOCUMENTS:,} documents; send several")
        return problem(422, f"{place}: {first['msg']}")
