"""The poses and velocities that bodies start with, as joints change them."""

import math

from ovphysx.description import Table
from ovphysx.geometry.poses import Pose, Twist, Vector
from ovphysx.usd.joints.prims import WORLD


class States:
    """Reads and writes rows of the bodies. The world is a body that stays at rest at the origin."""

    def __init__(self, bodies: Table) -> None:
        self._poses, self._velocities = bodies["pose"], bodies["velocity"]
        self._centres = bodies["com_pose"][:, :3]
        self._authored_poses, self._authored_velocities = self._poses.copy(), self._velocities.copy()

    def pose(self, body: int) -> Pose:
        return Pose() if body == WORLD else Pose.of(self._poses[body].tolist())

    def authored_pose(self, body: int) -> Pose:
        return Pose() if body == WORLD else Pose.of(self._authored_poses[body].tolist())

    def twist(self, body: int) -> Twist:
        return self._twist(body, self._velocities[body].tolist())

    def authored_twist(self, body: int) -> Twist:
        """The authored velocity, wherever the body is now."""
        return self._twist(body, self._authored_velocities[body].tolist())

    def set(self, body: int, pose: Pose, twist: Twist) -> None:
        self._poses[body] = pose.row()
        self._velocities[body] = *twist.at(self._centre(body)), *twist.angular

    def move(self, body: int, shift: Pose) -> None:
        """Its velocity is in the world frame, and stays as it is."""
        self._poses[body] = (shift @ self.pose(body)).row()

    def lost_velocity(self, body: int, tolerance: float) -> bool:
        """Whether the body was authored with a velocity that it no longer has, by more than a share of it."""
        authored = self._authored_velocities[body].tolist()
        return any(authored) and math.dist(authored, self._velocities[body]) > tolerance * math.hypot(*authored)

    def _centre(self, body: int) -> Vector:
        x, y, z = self._centres[body].tolist()
        return self.pose(body).apply((x, y, z))

    def _twist(self, body: int, velocity: list[float]) -> Twist:
        if body == WORLD or not any(velocity):
            return Twist()
        x, y, z, i, j, k = velocity
        return Twist.about(self._centre(body), (x, y, z), (i, j, k))
