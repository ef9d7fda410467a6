"""What every route that uses the store shares: a guard, and a thread."""

import ipaddress
from collections.abc import Callable, Collection
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from mhan.io.store import Store
from mhan.server import limits
from mhan.server.executor import BoundedExecutor

Result = TypeVar("Result")


class Writing:
    """Give such a route `Depends(writing.guard)`. The gate has checked its token and its size by then.

    `hosts` are the names under which clients may reach the server, besides its address and `localhost`.
    """

    def __init__(self, store: Store | None, *, has_token: bool, hosts: Collection[str] = ()) -> None:
        self.store, self._has_token, self._hosts = store, has_token, set(map(_host_name, hosts))
        self._executor = BoundedExecutor(limits.WAITING_WRITES)

    async def guard(self, request: Request) -> None:
        """Refuse other machines where there is no token, and requests that another site's page sends."""
        self._required_store()
        address, client = request.scope["server"][0], request.scope["client"][0]
        if not self._has_token and not (is_loopback(address) and is_loopback(client)):
            raise HTTPException(403, "without a token, only this machine may use the store; set MHAN_TOKEN")
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if not (is_loopback(name := _host_name(host)) or name == address or name in self._hosts):
            raise HTTPException(403, f'the host "{name}" is unknown; if it is this server, add --allow-host')
        if origin is not None and origin.lower().partition("://")[2] != host:
            raise HTTPException(403, f"a page of {origin} may not use the store")

    async def run(self, job: Callable[[Store], Result]) -> Result:
        """Run a job on the store's thread. If too many wait, the request is refused."""
        store = self._required_store()
        return await self._executor.run(lambda: job(store))

    def _required_store(self) -> Store:
        if self.store is None:
            raise HTTPException(404, "this server keeps no answers; start it with --store FILE.db")
        return self.store


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _host_name(host: str) -> str:
    """Drop the port, and the brackets of an IPv6 address."""
    name, _, port = host.rpartition(":")
    return (name if name and port.isdecimal() else host).strip("[]").lower()
