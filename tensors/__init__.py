"""The field table, its storage, and the tensor bindings that expose it."""
