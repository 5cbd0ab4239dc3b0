"""Reads USD into a `SceneDescription`. No other package imports `pxr`."""

from ovphysx.usd.loader import describe
from ovphysx.usd.opening import open_stage

__all__ = ["describe", "open_stage"]
