"""Structured, redacted logs of what dynamic-to-static compilers do."""
