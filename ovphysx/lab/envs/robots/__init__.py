"""The files of our own robots, which the built-in tasks use unless they are given another."""

from pathlib import Path

__all__ = ["ANT", "ARM", "CARTPOLE", "HAND", "QUADRUPED"]

ANT, ARM, CARTPOLE = (Path(__file__).with_name(f"{name}.usda") for name in ("ant", "arm", "cartpole"))
HAND, QUADRUPED = (Path(__file__).with_name(f"{name}.xml") for name in ("hand", "quadruped"))
