"""A logging filter that redacts any record, ours or the application's."""

import logging
from collections.abc import Collection

from d2s_logging import _records
from d2s_logging._redaction._fields import redact_fields
from d2s_logging._redaction._policy import Policy, parse_mode, parse_patterns


class RedactionFilter(logging.Filter):
    """Redacts records in place, on a logger or a handler. It drops none, and only tightens."""

    def __init__(self, mode: str = "secrets", patterns: Collection[str] = ()) -> None:
        super().__init__()
        self._policy = Policy(parse_mode(mode, "mode"), parse_patterns(patterns, "patterns"))

    def filter(self, record: logging.LogRecord) -> bool:
        if self._policy.mode and _records.is_ours(record):
            _records.rewrite(record, redact_fields(_records.fields_of(record), self._policy))
        return True
