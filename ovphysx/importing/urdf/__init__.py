"""Reads URDF. Start at `reader`."""
