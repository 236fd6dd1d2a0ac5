"""A frame's graphs: Dynamo's, then those that AOTAutograd makes of it for the backend."""

import functools
import re
import time
from contextvars import ContextVar
from typing import Any, Final

from d2s_logging._core.code import Site
from d2s_logging._core.reporter import tracks_changes
from d2s_logging._core.runtime import runtime
from d2s_logging._engines.dynamo.guards import has_key
from d2s_logging._engines.dynamo.state import Frame, running
from d2s_logging._engines.kit.hooks import Hook, Watch, observe
from d2s_logging._engines.kit.places import is_user_file
from d2s_logging._model.events import FINAL_LEVEL, Event
from d2s_logging._model.fields import Key, Language

_DYNAMO, _FORWARD, _BACKWARD = (1, "dynamo_graph"), (2, "aot_forward"), (3, "aot_backward")
_AOT: Final = "torch._functorch._aot_autograd"

_stages: Final[ContextVar["_Stages | None"]] = ContextVar("d2s_dynamo_stages", default=None)


class _Stages:
    """Each graph is reported before the next stage gets it, as that may change it in place."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._since = frame, frame.started
        self.final: list[str] = []

    def add(self, stage: tuple[int, str], graph: Any) -> None:
        """`graph` is a GraphModule or, from torch's cache on disk, its text."""
        text = functools.cache(lambda: _text(graph))
        self._frame.applied(*stage, True, time.perf_counter() - self._since)
        self._frame.transformed(*stage, text, True, Language.GRAPH)
        self._frame.dumped(text, stage[1])
        if runtime.settings.code_level() == FINAL_LEVEL:
            self.final.append(text())
        self._since = time.perf_counter()


def hooks() -> list[Hook]:
    return [
        observe("torch._dynamo.output_graph:OutputGraph.call_user_compiler", _captured),
        observe(f"{_AOT}.graph_compile:_log_inference_graph", _inference).late(),
        observe(f"{_AOT}.graph_compile:_log_fw_bw_graphs", _training).late(),
        observe(
            f"{_AOT}.aot_autograd_result:GenericAOTAutogradResult._log_cached_graphs", _cached
        ).late(),
    ]


def _captured(output: object, graph: Any, *args: object, **kwargs: object) -> Watch:
    if not (frame := running()):
        return
    operations = sum(node.op.startswith("call_") for node in graph.graph.nodes)
    stages = _Stages(frame)
    staged = tracks_changes() or runtime.settings.code_level() != -1
    if staged:
        stages.add(_DYNAMO, graph)
    token = _stages.set(stages if staged else None)
    _, error = yield
    _stages.reset(token)
    if error is None:
        frame.graphs += bool(operations)
        if stages.final:
            frame.final("\n".join(stages.final[1:] or stages.final), Language.GRAPH)
        rest = frame.resumed and is_user_file(frame.code.co_filename)
        start = Site(line=frame.code.co_firstlineno) if rest else None
        frame.report(Event.GRAPH, start, fields={Key.OP_COUNT: operations})


def _inference(forward: object, *args: object, **kwargs: object) -> Watch:
    _add(forward, None)
    yield


def _training(forward: object, backward: object, *args: object, **kwargs: object) -> Watch:
    _add(forward, backward)
    yield


def _cached(entry: Any, *args: object, **kwargs: object) -> Watch:
    _add(entry.aot_forward_graph_str, entry.aot_backward_graph_str)
    if frame := running():
        frame.report(Event.CACHE_HIT, text="AOTAutograd's cache on disk")
    yield


def _add(forward: object, backward: object) -> None:
    if stages := _stages.get():
        for stage, graph in ((_FORWARD, forward), (_BACKWARD, backward)):
            if graph is not None:
                stages.add(stage, graph)


def _text(graph: Any) -> str:
    text = graph
    if not isinstance(graph, str):
        text, names = graph.print_readable(print_output=False), _neutral_names(graph)
        text = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text) if names else text
    return "\n".join(line.rstrip() for line in text.rstrip().splitlines())


def _neutral_names(graph: Any) -> dict[str, str]:
    """Dynamo names the input `scores["ann"]` `L_scores_ann_`, where no redaction sees a string."""
    names: dict[str, str] = {}
    for number, node in enumerate(graph.graph.nodes):
        argument = node.meta.get("grapharg") if node.op == "placeholder" else None
        source = getattr(argument, "source", None) or getattr(node, "_dynamo_source", None)
        if source and has_key(source.name):
            names |= {str(node.target): f"L_item_{number}_", node.name: f"l_item_{number}_"}
    return names
