"""The parts that a `PhysX` holds, one job each. They take no lock: `PhysX` does that before it calls them."""
