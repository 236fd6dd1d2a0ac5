"""The places that records go to."""

from d2s_logging._emit import Sink
from d2s_logging._sinks._application import Handlers
from d2s_logging._sinks._files import JsonLines, Stream
from d2s_logging._values import SinkSpec


def open_sink(spec: SinkSpec) -> Sink:
    if spec.path:
        return JsonLines(spec.path)
    if spec.name == "logging":
        return Handlers(propagate=True)
    return Stream(spec.name, spec.format)
