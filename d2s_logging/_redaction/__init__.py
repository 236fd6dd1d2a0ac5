"""Remove secrets, literals or all source from text and from records."""

from d2s_logging._redaction.fields import redact_fields
from d2s_logging._redaction.filter import RedactionFilter
from d2s_logging._redaction.masking import forget, redact, redact_text, remember, remember_variables
from d2s_logging._redaction.policy import Mode, Policy, parse_mode, parse_patterns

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
