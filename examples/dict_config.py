"""Set d2s-logging up with `dictConfig` alone. It needs no framework.

python examples/dict_config.py

The terminal gets the code without its secrets; d2s.jsonl gets it without any string.
"""

import logging.config

import d2s_logging

logging.config.dictConfig(
    {
        "version": 1,
        "disable_existing_loggers": False,
        "filters": {
            "d2s": {"()": "d2s_logging.Plugin", "code_level": "all"},
            "strict": {"()": "d2s_logging.RedactionFilter", "mode": "literals"},
        },
        "formatters": {
            "console": {"()": "d2s_logging.Formatter"},
            "json": {"()": "d2s_logging.Formatter", "output": "json"},
        },
        "handlers": {
            "terminal": {"class": "logging.StreamHandler", "formatter": "console"},
            "file": {
                "class": "logging.FileHandler",
                "filename": "d2s.jsonl",
                "formatter": "json",
                "filters": ["strict"],
            },
        },
        # A handler's filter changes the record for those after it, so the strictest comes last.
        "loggers": {"d2s": {"level": "INFO", "filters": ["d2s"], "handlers": ["terminal", "file"]}},
    }
)

# An engine's conversions would be logged in the same way.
with d2s_logging.conversion("load", engine="example") as c:
    c.source("rows = fetch('sales', owner='ada@example.com') * 1")
    c.transformed("DropTimesOne", "rows = fetch('sales', owner='ada@example.com')")
