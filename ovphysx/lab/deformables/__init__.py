"""Cloth, ropes, soft bodies and grains, as they are declared and as they are read."""
