"""Holds a record against schema 1."""


def check_record(record):
    assert record["d2s.schema"] == 1
