"""Authors URDF and MJCF files as stages, so that there is still one loader."""

from ovphysx.usd.importing.formats import import_mjcf, import_urdf

__all__ = ["import_mjcf", "import_urdf"]
