"""The panels about one world and one robot: sliders, the plot and a camera's picture."""

from typing import Any

import numpy as np

from ovphysx.lab.manager import SimulationManager, registry_of
from ovphysx.lab.sensors.sensor import Sensor
from ovphysx.model.table import Column
from ovphysx.view.instruments import Monitor, Plot, Signal, file_signals, joint_signals, lab_signals
from ovphysx.view.joints import Joints
from ovphysx.view.page import Later
from ovphysx.view.shown import VisibleWorlds
from ovphysx.view.sliders import Sliders, actuator_sliders, joint_sliders

_PLOTTED = {"Imu": ("specific_force", "angular_velocity"), "ContactSensor": ("normal_force", "friction_force")}


class Inspector:
    """It attends to the selected body's world and robot, or else to the first that are drawn."""

    def __init__(self, server: Any, scene: Any, later: Later) -> None:
        self._server, self._scene, self._later = server, scene, later
        self._plot, self._monitor = Plot(server.gui), Monitor(server.gui)
        self._sliders: list[Sliders] = []
        self._subject: tuple[VisibleWorlds, int, int | None] | None = None
        self.joints: Joints | None = None

    def attend(self, shown: VisibleWorlds, drawn: Column, place: int | None, reach: float) -> None:
        """`reach` is the range of a sliding joint without limits."""
        layout, last = shown.engine.layout, self._subject
        world = int(next(iter(drawn), 0) if place is None else layout.worlds[shown.rows[place]])
        robot = None if place is None else shown.robot_of(place)
        if robot is None and last and last[0] is shown and last[1] in (drawn if place is None else [world]):
            return
        if robot is None:
            robot = next(iter(shown.robots[layout.robots.worlds[shown.robots] == world].tolist()), None)
        if (subject := (shown, world, robot)) == last:
            return
        for sliders in self._sliders:
            sliders.remove()
        self._subject, self._sliders, signals = subject, [], dict[str, Signal]()
        self.joints = joints = None if robot is None else Joints(shown, robot)
        if joints and joints.names:
            self._sliders.append(joint_sliders(self._server, joints, reach, self._later))
            signals |= joint_signals(joints)
        placed = layout.mechanisms
        for row in np.flatnonzero(placed.worlds == world):
            outline, path = placed.outlines[placed.type_index[row]], placed.paths[row]
            self._sliders += (
                [actuator_sliders(self._server, shown, path, self._later)] if outline.actuator_names else []
            )
            signals |= file_signals(shown, path) if outline.sensor_names else {}
        sensors = _lab_sensors(self._scene)
        self._plot.offer(
            signals
            | lab_signals(sensors, {uid: _PLOTTED.get(type(it).__name__, ()) for uid, it in sensors.items()}, world)
        )
        self._monitor.offer({uid: it for uid, it in sensors.items() if hasattr(it, "intrinsics")})

    def sample(self, seconds: float) -> None:
        self._plot.sample(seconds)

    def draw(self, seconds: float) -> None:
        assert self._subject
        for sliders in self._sliders:
            sliders.follow()
        self._plot.sample(seconds)
        self._plot.draw()
        self._monitor.draw(self._subject[1])


def _lab_sensors(scene: Any) -> dict[str, Any]:
    if not isinstance(scene, SimulationManager):
        return {}
    return {sensor.uid: sensor for sensor in registry_of(scene).all(Sensor)}
