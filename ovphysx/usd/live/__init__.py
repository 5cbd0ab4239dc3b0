"""Keeps an open stage and a simulation in step: writes the state to it, and listens for its edits."""
