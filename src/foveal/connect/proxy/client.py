"""Writing to the client. A slow one is waited for, which holds back the upstream, so nothing piles up here."""

import asyncio
from collections.abc import AsyncIterator, Awaitable

from aiohttp import web


class Client:
    """If it has gone, or leaves its reply unread for `timeout` seconds, the request is cancelled."""

    def __init__(self, request: web.Request, timeout: float) -> None:
        self._request, self._timeout = request, timeout

    async def send(self, response: web.Response) -> None:
        await self._patiently(response.prepare(self._request))
        await self._patiently(response.write_eof())

    async def relay(self, response: web.StreamResponse, chunks: AsyncIterator[bytes]) -> None:
        await self._patiently(response.prepare(self._request))
        async for chunk in chunks:
            await self.write(response, chunk)

    async def write(self, response: web.StreamResponse, chunk: bytes) -> None:
        await self._patiently(response.write(chunk))

    def hang_up(self) -> None:
        if self._request.transport:
            self._request.transport.abort()

    async def _patiently(self, writing: Awaitable[object]) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                await writing
        except (TimeoutError, ConnectionError):
            self.hang_up()
            raise asyncio.CancelledError from None
