"""Providers of our own, made from the standard variables. The global ones are left alone."""

import importlib
import importlib.metadata
import os
import random
import sys
import types
from typing import Any, Final

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from d2s_logging._core import sizes
from d2s_logging._core.losses import SinkError
from d2s_logging._core.streams import write_text
from d2s_logging._model.fields import Key
from d2s_logging._sinks.otel.courier import Courier, Parcel, Patience

_PROTOCOLS: Final = {"http/protobuf": "http", "grpc": "grpc"}  # in order of preference
_OVERHEAD: Final = 1500  # bytes of a record's own objects and of its encoding, beside its values
# These draw the jitter of their retries from `random`, whose state belongs to the program.
_JITTERING: Final = (
    "opentelemetry.exporter.otlp.common.http",
    "opentelemetry.exporter.otlp.proto.grpc.exporter",
)


def logs_module(package: str) -> Any:
    """SDK 1.45 has only the `_logs` names, and 1.46 deprecates them."""
    try:
        return importlib.import_module(f"{package}.logs")
    except ModuleNotFoundError:
        return importlib.import_module(f"{package}._logs")


def asked_for(signal: str) -> bool:
    """Whether a variable says where `logs` or `traces` go."""
    return bool(_variable(f"OTEL_{signal.upper()}_EXPORTER") or _otlp_variable(signal, "ENDPOINT"))


def build(signal: str, sink: str, patience: Patience) -> tuple[Any, list[Courier]]:
    """The provider of `logs` or `traces`, and the couriers that it feeds."""
    sdk = logs_module("opentelemetry.sdk")
    kind: Any = sdk.LoggerProvider if signal == "logs" else TracerProvider
    provider = kind(shutdown_on_exit=False)
    exporters = [_exporter(signal, name) for name in _exporter_names(signal)]
    for module in filter(None, map(sys.modules.get, _JITTERING)):
        vars(module)["random"] = random.SystemRandom()
    couriers = [Courier(sink, exporter, patience) for exporter in exporters]
    for courier in couriers:
        if signal == "logs":
            provider.add_log_record_processor(_LogProcessor(courier, sdk.ReadableLogRecord))
        else:
            provider.add_span_processor(_SpanProcessor(courier))
    return provider, couriers


def _exporter_names(signal: str) -> list[str]:
    if _variable("OTEL_SDK_DISABLED") == "true":
        return []
    names = (_variable(f"OTEL_{signal.upper()}_EXPORTER") or "otlp").split(",")
    return [name for name in dict.fromkeys(map(str.strip, names)) if name not in ("", "none")]


def _exporter(signal: str, name: str) -> Any:
    known = importlib.metadata.entry_points(group=f"opentelemetry_{signal}_exporter")
    if name == "otlp":
        name = _otlp_exporter(_otlp_variable(signal, "PROTOCOL"), known.names)
    if name not in known.names:
        variable = f"OTEL_{signal.upper()}_EXPORTER"
        raise SinkError(f"{variable} must be otlp, console or none, not {name!r}")
    if name == "console":
        stdout = types.SimpleNamespace(write=lambda text: write_text(sys.stdout, text), flush=tuple)
        return known[name].load()(out=stdout)
    return known[name].load()()


def _otlp_exporter(protocol: str, installed: set[str]) -> str:
    if protocol and protocol not in _PROTOCOLS:
        accepted = "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc"
        raise SinkError(f"{accepted}, not {protocol!r}")
    kinds = [_PROTOCOLS[protocol]] if protocol else list(_PROTOCOLS.values())
    for kind in kinds:
        if f"otlp_proto_{kind}" in installed:
            return f"otlp_proto_{kind}"
    raise SinkError(f"no exporter; run pip install d2s-logging[otlp-{kinds[0]}]")


def _otlp_variable(signal: str, name: str) -> str:
    own = _variable(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
    return own or _variable(f"OTEL_EXPORTER_OTLP_{name}")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


class _LogProcessor:
    """What a `LoggerProvider` calls while it runs. The base class differs between SDK versions."""

    def __init__(self, courier: Courier, readable: Any) -> None:
        self._courier, self._readable = courier, readable

    def enabled(self, **about: object) -> bool:
        return True

    def on_emit(self, made: Any) -> None:
        record, attributes = made.log_record, made.log_record.attributes.copy()
        size = _OVERHEAD + sizes.size([record.body, attributes])
        whole = attributes.get(Key.SEQUENCE) if Key.CHUNK_INDEX in attributes else None
        readable = self._readable(record, made.resource, made.instrumentation_scope, made.limits)
        self._courier.put(Parcel(readable, size, whole, Key.DROPPED_SINK not in attributes))


class _SpanProcessor(SpanProcessor):
    def __init__(self, courier: Courier) -> None:
        self._courier = courier

    def on_end(self, span: ReadableSpan) -> None:
        if span.context and span.context.trace_flags.sampled:
            self._courier.put(Parcel(span, _OVERHEAD + sizes.size(dict(span.attributes or {}))))
