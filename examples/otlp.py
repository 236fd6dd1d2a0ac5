"""Send records and spans to an OpenTelemetry collector. It needs the otlp-http or otlp-grpc extra.

OTEL_EXPORTER_OTLP_ENDPOINT=http://YOUR-COLLECTOR:4318 python examples/otlp.py

With no endpoint, it prints what it would send.
"""

import os

import d2s_logging

os.environ.setdefault("OTEL_SERVICE_NAME", "trainer")
if not os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").strip():
    os.environ.setdefault("OTEL_LOGS_EXPORTER", "console")
    os.environ.setdefault("OTEL_TRACES_EXPORTER", "console")

d2s_logging.configure(verbosity=1, sinks="otel?redact=literals")

# An engine's conversions would be logged in the same way: each is a span, under its caller's.
with d2s_logging.conversion("forward", engine="example") as outer:
    outer.source("def forward(x):\n    return scale(x, 'private')")
    with d2s_logging.conversion("scale", engine="example") as inner:
        inner.source("def scale(x, unit):\n    return x * UNITS[unit]")
