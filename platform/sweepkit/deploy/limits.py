"""What a server's clients may take of its connections, memory and time.

uvicorn waits for ever for a request's head and body, and at its own limit of connections it
refuses /health like any other request. Here the connection that has kept the server waiting
longest gives way to a new one.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

# With those that are still being accepted, these stay under the usual limit of 1,024 open files.
CONNECTIONS, BACKLOG = 256, 128
QUEUED = 128  # whole requests that wait for the model
PATIENCE = 10.0  # seconds that a client may keep the server waiting
SLOWEST = 10_000  # bytes a second; an upload that falls behind this uses up that patience
LONGEST = 300.0  # seconds for an upload
MEMORY = 100_000_000  # bytes of all bodies, beyond which only the oldest is read on
SMALL = 256_000  # bytes of a body that are read in any case


class Connections:
    """The open connections, by their clients' addresses."""

    def __init__(self) -> None:
        self._open: dict[Any, asyncio.Transport] = {}  # the one that was silent longest first
        self._timers: dict[Any, asyncio.TimerHandle] = {}
        self._queued: set[Any] = set()

    def protocol(self) -> type[asyncio.Protocol]:
        """uvicorn's HTTP, reporting here."""
        connections = self

        class Reporting(H11Protocol):
            def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
                super().connection_made(transport)
                self.peer = tuple((transport.get_extra_info("peername") or ())[:2])
                connections.add(self.peer, transport)

            def data_received(self, data: bytes) -> None:
                connections.heard(self.peer)
                super().data_received(data)

            def connection_lost(self, exc: Exception | None) -> None:
                connections.drop(self.peer)
                super().connection_lost(exc)

        return Reporting

    def watching(self, app: ASGIApp) -> ASGIApp:
        """Middleware: each request gives its connection more time."""

        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            self.allow(scope.get("client"), PATIENCE)
            await app(scope, receive, send)

        return watched

    def add(self, peer: Any, transport: asyncio.Transport) -> None:
        self.drop(peer)
        if len(self._open) >= CONNECTIONS:
            self.drop(next(each for each in self._open if each not in self._queued))
        self._open[peer] = transport
        self.allow(peer, PATIENCE)

    def heard(self, peer: Any) -> None:
        if peer in self._open:
            self._open[peer] = self._open.pop(peer)

    def drop(self, peer: Any) -> None:
        self.allow(peer, None)
        if transport := self._open.pop(peer, None):
            transport.abort()

    def allow(self, peer: Any, seconds: float | None) -> None:
        """Close this connection in so many seconds, or never, unless this is called again."""
        if timer := self._timers.pop(peer, None):
            timer.cancel()
        if seconds and peer in self._open:
            self._timers[peer] = asyncio.get_running_loop().call_later(seconds, self.drop, peer)

    @contextmanager
    def untimed(self, request: Request) -> Iterator[None]:
        """For a block that keeps its own time."""
        self.allow(request.client, None)
        try:
            yield
        finally:
            self.allow(request.client, PATIENCE)

    @contextmanager
    def queued(self, request: Request) -> Iterator[None]:
        """While it is the client that waits, its connection gives way to none."""
        if len(self._queued) >= QUEUED:
            raise _busy()
        self._queued.add(request.client)
        try:
            yield
        finally:
            self._queued.discard(request.client)
            self.heard(request.client)


class Uploads:
    """The bodies in memory."""

    def __init__(self, limit: int) -> None:
        """`limit` is the most bytes in one."""
        self.limit = limit
        self._bodies: dict[object, bytearray] = {}  # the oldest first

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytearray]:
        """The request's body, which counts as held until the block ends."""
        self._check(int(request.headers.get("content-length", 0)))
        key = object()
        self._bodies[key] = body = bytearray()
        try:
            await self._read(request, key)
            yield body
        finally:
            del self._bodies[key]
            body.clear()  # an error's traceback would hold it until garbage is collected

    async def _read(self, request: Request, key: object) -> None:
        body, clock = self._bodies[key], asyncio.get_running_loop().time
        deadline, last = clock() + PATIENCE, clock() + LONGEST
        try:
            async with asyncio.timeout_at(deadline) as timeout:
                async for chunk in request.stream():
                    body += chunk
                    self._check(len(body))
                    deadline = min(deadline + len(chunk) / SLOWEST, clock() + PATIENCE, last)
                    timeout.reschedule(deadline)
                    while chunk and self._must_wait(key):
                        await asyncio.sleep(0.02)
        except ClientDisconnect:
            raise HTTPException(400, "the body was cut short") from None
        except TimeoutError:
            slow = HTTPException(408, "the body came too slowly", {"Connection": "close"})
            raise (_busy() if self._must_wait(key) else slow) from None

    def _must_wait(self, key: object) -> bool:
        if len(self._bodies[key]) <= SMALL or key is next(iter(self._bodies)):
            return False
        return sum(map(len, self._bodies.values())) > MEMORY

    def _check(self, size: int) -> None:
        if size > self.limit:
            why = f"the body is over {self.limit / 1e6:g} MB; --max-megabytes raises that limit"
            raise HTTPException(413, why)


def _busy() -> HTTPException:
    return HTTPException(503, "the server is busy: try again", {"Retry-After": "1"})
