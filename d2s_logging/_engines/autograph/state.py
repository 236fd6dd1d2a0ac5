"""The conversions that can be running: a trace of a `tf.function`, or a rewrite of a function."""

from types import CodeType

from d2s_logging._core.code import Site, site_of
from d2s_logging._core.conversion import Conversion, current
from d2s_logging._engines.autograph.lines import ENGINE


class Rewrite(Conversion):
    def __init__(self, site: Site, code: CodeType | None) -> None:
        super().__init__(ENGINE, site)
        self.code = code
        self.rewriting = False
        self.text: str | None = None  # the code after the last pass, if changes are tracked


class Trace(Rewrite):
    """The traced function's own rewrite is part of it.

    One that TensorFlow makes for itself is `internal` and goes untold, unless it turns out to wrap
    a function of the user's, as `Dataset.map` does.
    """

    def __init__(self, site: Site, code: CodeType | None, internal: bool) -> None:
        super().__init__(site, code)
        self.internal = internal
        self.errors: list[BaseException] = []  # those that traces below this one have reported

    def adopt(self, code: CodeType) -> None:
        if self.internal:
            self.internal, self.code, self.site = False, code, site_of(code)


def running_trace() -> Trace | None:
    conversion = current(ENGINE)
    return conversion if isinstance(conversion, Trace) else None
