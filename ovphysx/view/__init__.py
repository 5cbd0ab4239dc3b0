"""Watch a simulation in a browser. Needs the extra `view`."""

from ovphysx.view.markers import Gizmo, Markers
from ovphysx.view.viewer import Viewer

__all__ = ["Gizmo", "Markers", "Viewer"]
