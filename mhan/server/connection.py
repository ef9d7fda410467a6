"""uvicorn's connections, with the two time limits that it lacks."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

from mhan.server import limits


class TimedConnection(H11Protocol):
    """Drops a client that sends no request, or takes none of its answer, for `limits.STALLED_SECONDS`.

    uvicorn's other parser, httptools, is quicker, but sets no limit on the size of headers.
    """

    _CHECKS = 5

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._progress: object = None
        self._stalled_checks = 0
        self._check_progress()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def _check_progress(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        is_our_turn = not unsent and self.cycle is not None and not self.cycle.response_complete
        # Bytes that complete no request are no progress, so headers cannot be drawn out for ever.
        progress = (self.cycle, unsent)
        self._stalled_checks = 0 if is_our_turn or progress != self._progress else self._stalled_checks + 1
        self._progress = progress
        self._next_check = self.loop.call_later(limits.STALLED_SECONDS / self._CHECKS, self._check_progress)
        if self._stalled_checks >= self._CHECKS:
            self.transport.abort()
