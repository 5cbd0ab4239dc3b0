"""A scene that steps on its own thread."""

from ovphysx.async_scene.scene import AsyncScene

__all__ = ["AsyncScene"]
