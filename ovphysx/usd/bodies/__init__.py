"""Reads rigid bodies: their state, mass properties, animations and authored forces."""
