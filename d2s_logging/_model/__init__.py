"""The vocabulary: events, fields, reasons, hints, and how a record is held and worded."""
