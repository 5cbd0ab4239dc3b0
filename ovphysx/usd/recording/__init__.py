"""Writes a recording as a USD file of its own."""
