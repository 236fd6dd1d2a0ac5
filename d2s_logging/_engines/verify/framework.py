"""What `d2s verify` needs of Paddle, torch and TensorFlow."""

import contextlib
from collections.abc import Callable
from typing import Any

from d2s_logging._engines.kit.hooks import Hook
from d2s_logging._engines.probes.record import Reading


class Base:
    """One framework's tensors, random generator and hook points."""

    name: str

    def hooks(self) -> list[Hook]:
        """Those that pass compiled calls and exports to the watcher."""
        raise NotImplementedError

    def seed(self, seed: int) -> None:
        raise NotImplementedError

    def random_state(self) -> object:
        """Unequal before and after a random operator has run eagerly."""
        raise NotImplementedError

    def keep_random_state(self, block: contextlib.ExitStack) -> None:
        """When the block ends, put the generator back as it is now."""
        raise NotImplementedError

    def owns(self, value: object) -> bool:
        raise NotImplementedError

    def read(self, tensor: Any) -> Reading:
        raise NotImplementedError

    def is_weight(self, tensor: Any) -> bool:
        """Whether an optimizer may train it."""
        raise NotImplementedError

    def keep(self, tensor: Any) -> Callable[[], object]:
        """Copy a tensor's elements, and give the function that puts them back."""
        raise NotImplementedError

    def stored_gradient(self, tensor: Any) -> Any:
        """The gradient that backward passes have left on a tensor, or None."""
        return None

    def takes_hook(self, tensor: Any) -> bool:
        """Whether its `register_hook` would give a gradient."""
        return False

    def is_autocasting(self) -> bool:
        return False
