"""A conversion's span in each sink that traces."""

from d2s_logging._emit import Route, Span, output, ready
from d2s_logging._events import Fields
from d2s_logging._redaction import redact_fields


class Spans:
    """Their fields are redacted as a record's are, and a sink's error goes no further."""

    def __init__(self, fields: Fields, parent: "Spans | None") -> None:
        self.ids: Fields = {}
        self._open: dict[Route, Span] = {}
        for route in ready().routes:
            if not route.sink.traces:
                continue
            try:
                above = parent._open.get(route) if parent else None
                seen = route.narrow(redact_fields(fields, output.policy))
                if span := route.sink.start_span(seen, above):
                    self._open[route], self.ids = span, span.ids
            except Exception as error:
                route.drop(error)

    def end(self, fields: Fields, failed: bool, hidden: set[str]) -> None:
        while self._open:
            route, span = self._open.popitem()
            try:
                span.end(route.narrow(redact_fields(fields, output.policy, hidden)), failed)
            except Exception as error:
                route.drop(error)
