"""Remove secrets, literals or all source from text and from records."""

from d2s_logging._redaction._fields import redact_fields
from d2s_logging._redaction._filter import RedactionFilter
from d2s_logging._redaction._policy import Mode, Policy, parse_mode, parse_patterns
from d2s_logging._redaction._text import forget, redact, redact_text, remember, remember_variables

__all__ = [
    "Mode",
    "Policy",
    "RedactionFilter",
    "forget",
    "parse_mode",
    "parse_patterns",
    "redact",
    "redact_fields",
    "redact_text",
    "remember",
    "remember_variables",
]
