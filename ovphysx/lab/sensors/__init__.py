"""Sensors, which ride on a body or stand in an arena."""
