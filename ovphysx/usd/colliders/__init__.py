"""Reads colliders: their shapes, materials and filters."""
