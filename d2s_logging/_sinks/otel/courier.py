"""Carries records to an exporter in the background: none is lost uncounted, and memory is bounded.

The SDK's batch processor drops what overflows its queue, and batches by count, not by size.
"""

import collections
import logging
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

from opentelemetry import context

from d2s_logging._core.losses import SinkError
from d2s_logging._core.runtime import runtime

_QUEUE_BYTES: Final = 12_000_000  # Python can take 4 bytes for a character that is sent as 1
_BATCH_BYTES: Final = 1_000_000  # what a proxy takes by default; gRPC takes 4 MiB
_MOST_REFUSALS: Final = 32  # in a row, for the parts of one batch
_GRACE: Final = 0.4  # seconds that a receiver earns by working again


@dataclass
class Patience:
    """The seconds that the program may still wait for receivers that aren't working."""

    left: float = 1.5

    def run(self, step: Callable[[], object]) -> None:
        """For a step that can't be given a timeout. One that overruns is the last."""
        if self.left > 0:
            thread = threading.Thread(target=step, name="OtelD2sFlush", daemon=True)
            try:
                thread.start()
            except RuntimeError:  # Python 3.12 starts no thread once it is exiting
                step()
                return
            thread.join(self.left)
            if thread.is_alive():
                self.left = 0


class Parcel(NamedTuple):
    content: object
    size: int
    whole: Hashable | None = None  # the record that a chunk is of
    counted: bool = True  # the report of a loss is no further loss


class Courier(threading.Thread):
    """A working receiver slows a burst down. A failing one does so only while patience lasts."""

    def __init__(self, sink: str, exporter: Any, patience: Patience) -> None:
        super().__init__(name="OtelD2sExport", daemon=True)
        self._sink, self._exporter, self._patience = sink, exporter, patience
        lock = threading.RLock()
        self._arrived, self._sent = threading.Condition(lock), threading.Condition(lock)
        self._queue: collections.deque[Parcel] = collections.deque()
        self._under_way: dict[int, Parcel] = {}
        self._bytes = self._good_batches = self._refusals = 0
        self._grace, self._closed, self._retried = 0.0, False, False
        self._complaint: str | None = None
        self._broken: set[Hashable] = set()
        for name in list(logging.root.manager.loggerDict):
            if name.startswith("opentelemetry.exporter."):
                filters = logging.getLogger(name).filters  # ours first: theirs drops repeats
                filters[:] = dict.fromkeys([_overhear, *filters])
        self.start()

    def put(self, parcel: Parcel) -> None:
        with self._sent:
            if self._wait(lambda: not self._bytes or self._bytes + parcel.size <= _QUEUE_BYTES):
                self._queue.append(parcel)
                self._bytes += parcel.size
                self._arrived.notify()
                return
        self._lose([parcel])

    def drain(self) -> bool:
        with self._sent:
            return self._wait(lambda: not self._bytes)

    def flush(self) -> None:
        """What patience doesn't see delivered is given up."""
        with self._sent:
            if self.drain():
                return
            parcels = [*self._under_way.values(), *self._queue]
            self._under_way.clear()
            self._queue.clear()
            self._bytes = 0
        self._lose(parcels)

    def close(self) -> None:
        with self._sent:
            self._closed = True
            self._arrived.notify()
        self._exporter.shutdown()

    def _wait(self, done: Callable[[], bool]) -> bool:
        """Time that ends in a delivery, with no retry, is free."""
        while not done():
            if (allowed := max(self._patience.left, self._grace)) <= 0:
                return False
            start, good = time.monotonic(), self._good_batches
            self._sent.wait(allowed)
            if good == self._good_batches:
                spent = time.monotonic() - start
                self._patience.left -= spent
                self._grace -= spent
        return True

    def run(self) -> None:
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        while batch := self._next_batch():
            self._refusals, self._retried = 0, False
            delivered = self._send(batch)
            with self._sent:
                if delivered and not self._retried:
                    self._good_batches, self._grace = self._good_batches + 1, _GRACE
                    self._complaint = None
                self._sent.notify_all()

    def _next_batch(self) -> list[Parcel]:
        with self._arrived:
            self._arrived.wait_for(lambda: self._queue or self._closed)
            batch: list[Parcel] = []
            room = _BATCH_BYTES
            while self._queue and (not batch or self._queue[0].size <= room):
                batch.append(self._queue.popleft())
                room -= batch[-1].size
            self._under_way = {id(parcel): parcel for parcel in batch}
            return batch

    def _send(self, batch: list[Parcel]) -> bool:
        """A refused batch is tried again in halves, smallest records first, to find the bad one."""
        if not self._under_way:
            return False
        delivered = self._refusals < _MOST_REFUSALS and self._export(batch)
        self._refusals = 0 if delivered else self._refusals + 1
        if not delivered and len(batch) > 1 and self._refusals < _MOST_REFUSALS:
            batch, half = sorted(batch, key=lambda parcel: parcel.size), len(batch) // 2
            return self._send(batch[:half]) | self._send(batch[half:])
        with self._sent:
            batch = [parcel for parcel in batch if self._under_way.pop(id(parcel), None)]
            if not delivered:
                self._lose(batch)  # before a flush can see that nothing is left
            self._bytes -= sum(parcel.size for parcel in batch)
        return delivered

    def _export(self, batch: list[Parcel]) -> bool:
        try:
            result = self._exporter.export([parcel.content for parcel in batch])
            return bool(result.name == "SUCCESS")
        except Exception as error:
            self._complaint = getattr(error, "strerror", None) or type(error).__name__
            return False

    def _lose(self, parcels: list[Parcel]) -> None:
        """A record counts once, however many of its chunks are lost."""
        parcels = [parcel for parcel in parcels if parcel.counted]
        with self._sent:
            wholes = {parcel.whole for parcel in parcels} - self._broken - {None}
            self._broken |= wholes
        if count := len(wholes) + sum(parcel.whole is None for parcel in parcels):
            cause = self._complaint or "the receiver didn't take them in time"
            runtime.losses.add(self._sink, SinkError(cause), count)


def _overhear(record: logging.LogRecord) -> bool:
    """An exporter gives a cause only in its log. What ours log is kept from the handlers."""
    courier = threading.current_thread()
    if not isinstance(courier, Courier):
        return True
    retrying = record.levelno == logging.WARNING
    if retrying or (record.levelno > logging.WARNING and not courier._retried):
        courier._complaint = " ".join(record.getMessage().split())[:300]
    courier._retried |= retrying
    return False
