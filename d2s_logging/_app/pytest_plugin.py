"""The `capd2s` fixture. Every pytest run loads this module, so it imports the rest on use."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pytest


class Capture:
    """The records of one test, and a guard on what they say."""

    def __init__(self) -> None:
        self._records: list[dict[str, Any]] = []
        self._seen_any = False

    @property
    def records(self) -> list[dict[str, Any]]:
        """The records so far, shaped like JSON lines. Clear the list to leave a warm-up out."""
        from d2s_logging._core.runtime import runtime

        runtime.repeats.flush()
        return self._records

    def assert_clean(
        self, allow: Iterable[str] | Mapping[str, int] = (), *, expect_conversion: bool = True
    ) -> None:
        """Fail on a failure, fallback, break or recompile, or if records may be missing.

        An entry of `allow` accepts the findings that all its words describe, such as
        `"recompile shape_changed Net.forward"`. In a mapping, the value is how many times.
        It also fails if the test converted nothing, unless `expect_conversion` is false.
        """
        __tracebackhide__ = True
        from d2s_logging._analysis.allowances import objections
        from d2s_logging._app.api import get_verbosity

        if message := objections(self.records, allow):
            raise AssertionError(message)
        if get_verbosity() < 1:
            raise AssertionError("d2s: the test set the verbosity below 1, which hides findings.")
        if expect_conversion and not self._seen_any:
            raise AssertionError(
                "d2s: nothing was converted in this test, so there is nothing to check. The model "
                "ran eagerly, or was compiled before the test; if that is meant, pass "
                "expect_conversion=False."
            )

    def _receive(self, fields: dict[str, Any]) -> None:
        self._records.append(fields)
        self._seen_any = self._seen_any or _is_of_a_conversion(fields)


def _is_of_a_conversion(fields: dict[str, Any]) -> bool:
    from d2s_logging._model.events import Event
    from d2s_logging._model.fields import Key

    return fields[Key.EVENT] not in (Event.MESSAGE, Event.PROBED, Event.CACHE_HIT)


@pytest.fixture
def capd2s() -> Iterator[Capture]:
    """Capture what dynamic-to-static compilers do in a test, at verbosity 2.

    `capd2s.records` lists the records, and `capd2s.assert_clean(allow=...)` fails on a new graph
    break, fallback, recompile or failure. Every setting is restored afterwards.
    """
    from d2s_logging._app.activation import capture

    captured = Capture()
    with capture(captured._receive):
        yield captured
