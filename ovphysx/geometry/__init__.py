"""Geometry that needs no USD: poses, hulls, triangle meshes, the shapes made from them, and mass properties."""
