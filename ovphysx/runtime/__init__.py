"""The parts of `PhysX`, one job each, on a common core."""
