"""Turn errors into answers of the form `{"detail": "the reason"}`."""

import re
from http import HTTPStatus

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from mhan.errors import MhanError
from mhan.io.store import StoreError
from mhan.server import limits
from mhan.system.devices import FullGPUError
from mhan.text.clean import clean

_LONGEST_REASON = 1000
_ANNIF_PATH = re.compile(r"/v1/(|vocabs|detect-language|projects.*)", re.DOTALL)
# FastAPI's own answer to a wrong field repeats the input, and fails where that holds NaN or a lone surrogate.
REFUSED = (MhanError, HTTPException, RequestValidationError)


def busy() -> HTTPException:
    return HTTPException(503, "the server is busy; try again shortly", {"Retry-After": "1"})


async def refusal(request: Request, error: Exception) -> JSONResponse:
    """On Annif's routes, a refusal takes the form of Annif's (RFC 7807), which has 400 for 422."""
    status, reason = _status_and_reason(error)
    content, headers = {"detail": clean(reason[:_LONGEST_REASON])}, getattr(error, "headers", None)
    if not _ANNIF_PATH.fullmatch(request.scope["path"]):
        return JSONResponse(content, status, headers)
    status = 400 if status == 422 else status
    about = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    return JSONResponse(about | content, status, headers, "application/problem+json")


def _status_and_reason(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, RecursionError):
            return error.status_code, "the JSON is nested too deeply"
        if isinstance(error.__cause__, ValueError):
            return error.status_code, f"the body is not JSON in UTF-8: {error.__cause__}"
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][1:4])) or "the body"
        if first["type"] == "json_invalid":
            return 400, f"the body is not JSON: {first['ctx']['error']} (character {place})"
        if first["type"] == "too_long":
            return 413, f"a request may hold {limits.DOCUMENTS:,} documents; send several"
        return 422, f"{place}: {first['msg']}"
    # The request is at fault, unless the GPU is full or the store cannot be used.
    return 503 if isinstance(error, FullGPUError | StoreError) else 422, str(error)
