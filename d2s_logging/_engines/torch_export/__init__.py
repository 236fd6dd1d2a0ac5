"""torch.export, strict or not, and torch.onnx.export through it: one conversion for each export.

`import torch` starts this adapter, so its modules import none of torch at their top, and every
hook waits for its own module.
"""

from d2s_logging._engines.kit.hooks import Hook
from d2s_logging._engines.torch_export.programs import Programs


def hooks(trigger: str) -> list[Hook]:
    return [hook.late() for hook in Programs().hooks()]
