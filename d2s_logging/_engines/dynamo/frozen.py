"""The little that Dynamo doesn't guard, and so freezes into a graph."""

import re
import time
from collections.abc import Iterable
from types import FrameType
from typing import Any, Final

from torch._dynamo import config
from torch.utils.hooks import RemovableHandle

from d2s_logging._core.reporter import Reporter
from d2s_logging._engines.dynamo.state import ENGINE, Frame
from d2s_logging._engines.dynamo.variables import Names, Scope, plain
from d2s_logging._engines.kit.changes import Change
from d2s_logging._engines.kit.frozen.state import size
from d2s_logging._engines.kit.hooks import Trap
from d2s_logging._model.events import Event
from d2s_logging._model.fields import Aspect
from d2s_logging._model.hints import hint
from d2s_logging._model.reasons import Reason

_HOOKS: Final = re.compile(r"(.*)\.(_(?:forward|backward)_(?:pre_)?hooks)")
_CHECKED_CALLS: Final = 128  # after a hook is added anywhere; many layers can share one graph
_FREE_SECONDS: Final = 0.02  # checks may take this long, and then a share of the time
_SHARE: Final = 0.005


class LateHooks:
    """Finds hooks on layers that had none while a graph was traced, which the graph never runs.

    torch numbers every hook, so a call has nothing to check while that number stays at `seen`.
    """

    def __init__(self, frame: Frame, guards: Iterable[Any]) -> None:
        self._names, self._history = Names.of(frame), frame.history
        self._site = frame.site
        self._layers: dict[str, tuple[Any, list[str]]] = {}  # by path: its call, and its tables
        for guard in guards if config.skip_nnmodule_hook_guards else ():
            is_skipped = guard.create_fn_name() == "EMPTY_NN_MODULE_HOOKS_DICT"
            if is_skipped and (found := _HOOKS.fullmatch(guard.name)):
                if found[1] not in self._layers:
                    self._layers[found[1]] = (frame.user_stack(guard.user_stack), [])
                self._layers[found[1]][1].append(found[2])
        self.seen = 0
        self._latest, self._calls, self._spent, self._began = 0, 0, 0.0, time.perf_counter()

    def check(self, caller: FrameType) -> None:
        """Look at the layers that this call uses, given the frame that calls the graph."""
        if self._latest != RemovableHandle.next_id:
            self._latest, self._calls = RemovableHandle.next_id, 0
        now = time.perf_counter()
        self._calls += 1
        if not (self._layers and self._history.attached):
            self.seen = self._latest
        elif self._spent < _FREE_SECONDS + (now - self._began) * _SHARE:
            if self._calls >= _CHECKED_CALLS:
                self.seen = self._latest
            with Trap(ENGINE, "torch: late hooks", "hooks that a graph misses"):
                self._look(Scope(self._names, caller.f_locals, caller.f_globals))
            self._spent += time.perf_counter() - now

    def _look(self, scope: Scope) -> None:
        for path, (stack, tables) in list(self._layers.items()):
            layer = scope.find(plain(path))
            own = getattr(layer.value, "__dict__", {}) if layer else {}
            for table in tables if layer else ():
                if layer and (count := size(own.get(table))):
                    self._layers.pop(path, None)
                    subject = f"the {table[1:].replace('_', ' ')} of {layer.subject}"
                    fields = Change(subject, Aspect.LENGTH, "0", str(count)).fields()
                    text = "The layer had no such hook when it was traced, so the graph runs none"
                    Reporter(ENGINE, self._site).report(
                        Event.FROZEN,
                        stack[-1] if stack else None,
                        Reason.STATE_STALE,
                        text,
                        fields | hint("torch-late-hook"),
                        stack,
                    )
