"""Attaches each adapter when its engine is imported. Only this room imports an engine."""

import functools
import importlib
from typing import Final

from d2s_logging._core.runtime import runtime
from d2s_logging._engines.kit.hooks import Attachment, Trap

ADAPTERS: Final = {
    "paddle": ("paddle.ast", f"{__name__}.paddle_ast"),
    "paddle.jit.sot": ("paddle.sot", f"{__name__}.paddle_sot"),
    "torch._dynamo": ("torch.dynamo", f"{__name__}.dynamo"),
    "torch.export": ("torch.export", f"{__name__}.torch_export"),
    "tensorflow": ("autograph", f"{__name__}.autograph"),
    "malt": ("autograph", f"{__name__}.autograph"),
}
"""For each module whose import starts an adapter: the engine's name, and the adapter's module.

That module has `hooks(trigger) -> list[Hook]`. It is called anew for each attachment, so the
objects that it makes hold the adapter's state, and go when logging stops.
"""


def attach() -> None:
    """Watch the engines, now or as soon as each is imported. Doing so twice changes nothing."""
    import wrapt

    with runtime.lock:
        runtime.active = True
        new = [name for name in ADAPTERS if name not in {*runtime.awaited, *runtime.adapters}]
        runtime.awaited.update(new)
    for trigger in new:
        install = functools.partial(_install, trigger, *ADAPTERS[trigger])
        wrapt.register_post_import_hook(install, trigger)


def _install(trigger: str, engine: str, adapter: str, module: object) -> None:
    with runtime.lock:
        runtime.awaited.discard(trigger)
        if not runtime.active or trigger in runtime.adapters:
            return
        attachment = runtime.adapters[trigger] = Attachment(engine)
    with Trap(engine, trigger, "anything that it does"):
        attachment.install(importlib.import_module(adapter).hooks(trigger))
