"""Geometry that needs no USD: convex hulls, the shapes made from them, and mass properties."""
