"""What every adapter needs, so that an adapter holds only the facts of its engine."""
