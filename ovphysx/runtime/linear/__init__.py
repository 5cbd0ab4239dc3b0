"""Jacobians of a step by state and control."""
