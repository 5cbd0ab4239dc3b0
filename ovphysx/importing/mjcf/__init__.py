"""Reads MJCF, through the model that MuJoCo compiles. Start at `reader`."""
