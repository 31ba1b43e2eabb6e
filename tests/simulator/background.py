"""An event loop on its own thread, so that ordinary blocking code can drive the simulator."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any


class Background:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.crashes: list[BaseException] = []
        self.loop.set_exception_handler(self._record)
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        """Waits for `work`; called from the loop itself, as by a fault, only starts it."""
        future = asyncio.run_coroutine_threadsafe(work, self.loop)
        if threading.current_thread() is not self.thread:
            future.result()

    def close(self) -> None:
        """Stops the loop. A bug in a handler must not pass for a fault, so it is raised here."""
        self.run(self._cancel_tasks())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
        if self.crashes:
            raise RuntimeError("the simulator crashed while serving") from self.crashes[0]

    async def _cancel_tasks(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _record(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if error and not isinstance(error, OSError | asyncio.CancelledError):
            self.crashes.append(error)
