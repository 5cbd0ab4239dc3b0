"""The scene between its description and its buffers: bodies and shapes as host tables, sorted into worlds."""
