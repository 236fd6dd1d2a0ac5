"""The runtime, and the way from an event to the sinks."""
