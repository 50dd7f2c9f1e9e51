"""The threads in which the proxy uses its `Context`, and the queue for them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from foveal.connect.steps import InThread

THREADS = 4
"""They overlap waits on the store. More would only hold more histories half read."""


class Workers:
    def __init__(self) -> None:
        self._threads, self._places = ThreadPoolExecutor(THREADS, "foveal"), asyncio.Semaphore(THREADS)

    @asynccontextmanager
    async def admitted(self) -> AsyncIterator[InThread]:
        """Waits for a place, which a new request holds until its first work is done.

        So a burst waits as bytes, which take less memory than parsed JSON, and replies that are ready go ahead of it.
        """
        async with AsyncExitStack() as place:
            await place.enter_async_context(self._places)

            async def in_thread(work: Callable[[], Any]) -> Any:
                result = await asyncio.get_running_loop().run_in_executor(self._threads, work)
                await place.aclose()
                return result

            yield in_thread

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
