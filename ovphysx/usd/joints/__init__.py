"""Reads joints, and finds the articulations among them. Start at `loading`."""
