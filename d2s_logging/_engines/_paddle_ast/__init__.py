"""Hook points of this engine."""

from d2s_logging._engines._hooks import Hook


def hooks(trigger: str) -> list[Hook]:
    return []
