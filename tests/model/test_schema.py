"""docs/schema-1.json says what the package emits."""

import pytest
from jsonschema import Draft202012Validator, ValidationError
from schema import SCHEMA, check_record

from d2s_logging import conversion
from d2s_logging._model.events import Event
from d2s_logging._model.fields import KEYS, Key


def test_the_schema_is_a_valid_one():
    Draft202012Validator.check_schema(SCHEMA)


def test_no_key_is_a_dotted_prefix_of_another():
    assert not [key for key in KEYS for other in KEYS if other.startswith(f"{key}.")]


@pytest.mark.parametrize(
    "fault",
    [
        {Key.SEQUENCE: "1"},
        {Key.SEQUENCE: True},
        {Key.REASON: "unheard_of"},
        {Key.CALLEE: None},
        {Key.EVENT: Event.DROPPED},
        {Key.CHUNK_INDEX: 0},
        {"d2s.unlisted": 1},
    ],
    ids=str,
)
def test_the_check_refuses_a_faulty_record_even_after_a_good_one(records, fault):
    with conversion("f") as c:
        c.skipped("g", "lambda")
    check_record(records[0])
    with pytest.raises((AssertionError, ValidationError)):
        check_record(records[0] | fault)
