"""Authors a stage from plain values: metres, Z up, radians and xyzw."""
