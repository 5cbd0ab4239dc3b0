"""Edits that change what a model holds: adding and removing stages, cloning, and defining worlds."""
