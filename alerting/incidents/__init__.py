"""Follows each problem from firing to resolved. It reads only the `Evaluation`, and knows nothing of messages."""
