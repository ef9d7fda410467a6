"""Draw spot checks from the requests under `auto`. No request waits for the store."""

import asyncio
import json
import logging
from collections.abc import Mapping
from contextlib import suppress

from starlette.exceptions import HTTPException

from mhan.data.label_set import LabelSet
from mhan.io.store import StoreError
from mhan.io.store.spot_checks import Precision, SpotChecks, enqueue_spot_checks, reached_precision
from mhan.server import limits
from mhan.server.answers import Question
from mhan.server.writing import Writing

logger = logging.getLogger(__name__)


class SpotChecking:
    def __init__(self, writing: Writing, share: float) -> None:
        self._writing, self._checks = writing, SpotChecks(share)

    def draw(self, question: Question, body: bytes) -> None:
        """`body` is the answer to the question."""
        if self._writing.store and (drawn := self._checks.draw(len(question.documents))):
            predictions = json.loads(body)["predictions"]
            drawn = [position for position in drawn if "error" not in predictions[position]]
            documents = Question(
                question.request, [question.documents[position] for position in drawn]
            ).read()
            for document, position in zip(documents, drawn, strict=True):
                self._checks.add(document, predictions[position])

    async def keep_storing(self) -> None:
        while True:
            await asyncio.sleep(limits.SPOT_CHECK_SECONDS)
            await self.store_drawn()

    async def store_drawn(self) -> None:
        try:
            if entries := self._checks.pop_all():
                await self._writing.run(lambda store: enqueue_spot_checks(store, entries))
        except (StoreError, HTTPException) as error:
            logger.warning("some spot checks were not queued: %s", error)

    async def precision(self, label_sets: Mapping[str, LabelSet]) -> list[Precision]:
        """The precision that spot checks have found. It is empty without a store, or while that is busy."""
        with suppress(StoreError, HTTPException):
            return await self._writing.run(lambda store: reached_precision(store, label_sets))
        return []
