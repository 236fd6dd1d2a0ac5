"""Send the records through your own structlog pipeline. It needs no framework.

python examples/structlog_pipeline.py

Every line has the bound job, and your own line has the id of the conversion that it was made in.
"""

import structlog

import d2s_logging

structlog.configure(
    processors=[
        structlog.contextvars.merge_contextvars,
        d2s_logging.add_context,
        structlog.processors.add_log_level,
        structlog.processors.JSONRenderer(),
    ]
)
d2s_logging.configure(verbosity=1, sinks="structlog")
structlog.contextvars.bind_contextvars(job="nightly")

# An engine's conversions would be logged in the same way.
with d2s_logging.conversion("area", engine="example") as c:
    c.source("area = 2 * 3 * len(sides)")
    structlog.get_logger().info("folding constants")
