"""Run the app on a socket."""

import ipaddress
import logging
import socket

import uvicorn
from fastapi import FastAPI

from mhan.errors import MhanError
from mhan.server import limits
from mhan.server.connection import TimedConnection

logger = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        raise MhanError(f"cannot listen on {host}:{port}: {error}; choose another --host or --port") from None
    # asyncio leaves this off for a socket made this way, and each answer would then wait for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: FastAPI) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            log_level="warning",
            http=TimedConnection,
            ws="none",
            limit_concurrency=limits.CONNECTIONS,
            timeout_graceful_shutdown=limits.STOPPING_SECONDS,
        )
    )


def serve(app: FastAPI, host: str, port: int, *, guarded: bool) -> None:
    """Serve until the process is interrupted. `guarded` says whether the app asks for a token."""
    with listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not guarded and not ipaddress.ip_address(address).is_loopback:
            logger.warning("anyone who can reach this machine can use the model; set MHAN_TOKEN")
        logger.info(
            "Serving on http://%s:%d (Ctrl+C stops)", f"[{address}]" if ":" in host else address, port
        )
        create_server(app).run([listener])
