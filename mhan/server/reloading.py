"""Notice that a model's folder was replaced, and read the new model."""

import asyncio
import logging
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path

from mhan.runtime.predictor import Predictor
from mhan.server import limits
from mhan.server.answers import warm_up
from mhan.server.metrics import Metrics
from mhan.storage.locating import locate, read_identified

logger = logging.getLogger(__name__)


class Watcher:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen: object = None
        self._identity: str | None = None

    async def watch(self, replace_model: Callable[[Predictor], None], metrics: Metrics) -> None:
        while True:
            await asyncio.sleep(limits.RELOAD_SECONDS)
            try:
                predictor = await asyncio.to_thread(self.new_predictor)
            except Exception as error:  # Whatever is wrong with the new model, the old one still works.
                logger.warning("still serving the earlier model: %s", error)
                metrics.count_reload(worked=False)
                continue
            if predictor:
                replace_model(predictor)
                metrics.count_reload(worked=True)
                logger.info("Reloaded %s", self._folder)

    def new_predictor(self) -> Predictor | None:
        """The folder's model, unless an earlier call gave it.

        One that is half copied fails its checksums, and is tried again when its files next change.
        """
        state = self._state()
        if state == self._seen:
            return None
        self._seen = state
        model, identity = read_identified(locate(self._folder))
        if identity == self._identity:
            return None
        warm_up(predictor := Predictor(model))
        self._identity = identity
        return predictor

    def _state(self) -> object:
        """A value that changes whenever a file in the folder does."""
        signature = attrgetter("st_ino", "st_size", "st_ctime_ns", "st_mtime_ns")
        try:
            return {path: signature(path.stat()) for path in self._folder.iterdir()}
        except OSError:
            return {}
