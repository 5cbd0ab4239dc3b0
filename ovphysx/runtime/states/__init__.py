"""What a snapshot holds, how it gets into and out of an engine, and its file."""
