"""torch.export."""

from d2s_logging._engines.kit.hooks import Hook


def hooks(trigger: str) -> list[Hook]:
    return []
