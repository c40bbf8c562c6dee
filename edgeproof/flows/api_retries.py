"""Making our Prefect server repeat a request that found its SQLite file locked.

The server answers such a request with 503 and changes nothing. Prefect's own clients then send it again, but
its UI does not: it shows "Unknown error".
"""

import asyncio
import random
import time
from http import HTTPStatus

from starlette.types import ASGIApp, Message, Receive, Scope, Send

RETRY_SECONDS = 30


class RetryWhileLocked:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        heard: list[Message] = []
        deadline, pause = time.monotonic() + RETRY_SECONDS, 0.02
        while scope["type"] == "http" and time.monotonic() < deadline:
            if await self._answers(scope, _replaying(heard, receive), send):
                return
            await asyncio.sleep(random.uniform(0, pause))
            pause = min(2 * pause, 1)
        # Whatever it answers now stands.
        await self.app(scope, _replaying(heard, receive) if heard else receive, send)

    async def _answers(self, scope: Scope, receive: Receive, send: Send) -> bool:
        """False, with nothing sent, where the answer was 503."""
        is_unavailable = False

        async def unless_unavailable(message: Message) -> None:
            nonlocal is_unavailable
            is_unavailable |= message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
            if not is_unavailable:
                await send(message)

        try:
            await self.app(dict(scope), receive, unless_unavailable)
        except Exception:  # Starlette raises the database's error again after it has answered
            if not is_unavailable:
                raise
        return not is_unavailable


def _replaying(heard: list[Message], receive: Receive) -> Receive:
    """First the parts of the request that earlier tries have read, then the rest."""
    earlier = iter(list(heard))

    async def replay() -> Message:
        if (message := next(earlier, None)) is None:
            heard.append(message := await receive())
        return message

    return replay
