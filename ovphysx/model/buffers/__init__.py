"""From the model to the buffers of the field table, and back. Start at `packing`."""
