"""Reads USD into a `SceneDescription`. No other package imports `pxr`.

Start at `opening` and `loader`. The subpackages write USD: `live`, `recording`, `importing` and `authoring`.
"""

from ovphysx.usd.loader import describe
from ovphysx.usd.opening import open_stage

__all__ = ["describe", "open_stage"]
