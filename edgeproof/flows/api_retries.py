"""Making our Prefect server repeat a request that found its SQLite file locked.

The server answers such a request with 503 and changes nothing. Prefect's own clients then send it again, but
its UI does not: it shows "Unknown error".
"""

from collections.abc import Awaitable, Callable, MutableMapping
from http import HTTPStatus
from typing import Any

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

RETRY_SECONDS = 30


class _UnavailableError(Exception):
    pass


class RetryWhileLocked:
    """ASGI middleware."""

    def __init__(self, app: App) -> None:
        self.app = app

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        heard: list[Message] = []
        try:
            async for attempt in AsyncRetrying(
                retry=retry_if_exception_type(_UnavailableError),
                stop=stop_after_delay(RETRY_SECONDS),
                wait=wait_random_exponential(0.02, max=1),
                reraise=True,
            ):
                with attempt:
                    await self._try(scope, _replaying(heard, receive), send)
        except _UnavailableError:
            await self.app(scope, _replaying(heard, receive), send)  # whatever it answers now stands
        return None

    async def _try(self, scope: Message, receive: Receive, send: Send) -> None:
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
        if is_unavailable:
            raise _UnavailableError


def _replaying(heard: list[Message], receive: Receive) -> Receive:
    """First the parts of the request that earlier tries have read, then the rest."""
    earlier = iter(list(heard))

    async def replay() -> Message:
        if (message := next(earlier, None)) is None:
            heard.append(message := await receive())
        return message

    return replay
