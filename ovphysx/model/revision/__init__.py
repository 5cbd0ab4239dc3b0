"""Brings a loaded stage up to date with an edit of its USD. Start at `revise`."""
