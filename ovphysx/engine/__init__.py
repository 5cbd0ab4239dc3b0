"""A model in buffers on one device."""

from ovphysx.engine.engine import Engine

__all__ = ["Engine"]
