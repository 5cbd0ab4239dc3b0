"""Geometry that needs no USD: hulls, triangle meshes, curves, the shapes made from them, and mass properties."""
