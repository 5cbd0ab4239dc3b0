"""Reads tendons, equalities, actuators, sensors, keyframes and fluids into mechanisms. Start at `loading`."""
