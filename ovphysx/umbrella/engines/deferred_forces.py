"""Impulses and the pull on a picked body: forces that can be worked out only once the step's size is known."""

from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry.poses import float3, matrices_of
from ovphysx.umbrella.engines.backend import Backend, BodyState, Forces, Rays
from ovphysx.umbrella.types import Float3

_REACH = 1e30
_APPROACH_RATE = 20.0  # 1/s: the speed at which the held point closes in, for each unit of distance
_SPIN_DAMPING = 5.0  # 1/s: else the body would swing about that point for ever
_SHARE = 0.5  # the most of an error that one step corrects; all of it would ring against contacts and joints


class _Drag(NamedTuple):
    path: str
    point: Floats  # in the body's frame
    depth: float  # along the ray
    target: Floats


class DeferredForces:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.impulses: dict[str, list[tuple[Floats, Float3]]] = {}  # by body, each with its point
        self._drag: _Drag | None = None

    def clear(self) -> None:
        self.impulses, self._drag = {}, None

    def pick(self, origin: Float3, direction: Float3, is_pressed: bool) -> None:
        """A press grabs the first thing on the ray if it is dynamic. Later rays drag it, at the same depth."""
        if not is_pressed:
            self._drag = None
        elif self._drag:
            self._drag = self._drag._replace(target=np.add(origin, np.multiply(direction, self._drag.depth)))
        elif isinstance(self._backend, Rays) and (hits := self._backend.raycast(origin, direction, _REACH, False)):
            path, point = hits[0].rigid_body, np.array(hits[0].position)
            if path and (body := self._backend.body(path)) and body.is_dynamic:
                local = matrices_of(body.rotation[None])[0].T @ (point - body.position)
                self._drag = _Drag(path, local, hits[0].distance, point)

    def apply(self, dt: float) -> None:
        """An edit may have removed a body, or made it kinematic, since it was pushed or picked."""
        backend = self._backend
        if not isinstance(backend, Forces):
            return
        impulses, self.impulses = self.impulses, {}
        for path, kicks in impulses.items():
            if (body := backend.body(path)) and body.is_dynamic:
                for impulse, point in kicks:
                    backend.add_force(path, float3(impulse / dt), point)
        if self._drag and (body := backend.body(self._drag.path)) and body.is_dynamic:
            _pull(backend, self._drag, body, dt)
        else:
            self._drag = None


def _pull(backend: Forces, drag: _Drag, body: BodyState, dt: float) -> None:
    """An impulse p at the arm r changes that point's velocity by (1/m - [r] I^-1 [r]) p, where [r] x = r cross x."""
    point = body.position + matrices_of(body.rotation[None])[0] @ drag.point
    arm = point - body.center_of_mass
    cross = np.cross(np.eye(3), arm)
    inverse_effective_mass = np.eye(3) / body.mass - cross @ np.linalg.pinv(body.inertia) @ cross
    wanted = min(_APPROACH_RATE, _SHARE / dt) * (drag.target - point)
    actual = body.linear_velocity + np.cross(body.angular_velocity, arm)
    force = np.linalg.solve(inverse_effective_mass, wanted - actual) * _SHARE / dt
    backend.add_force(drag.path, float3(force), float3(point))
    backend.add_torque(drag.path, float3(-min(_SPIN_DAMPING, _SHARE / dt) * body.inertia @ body.angular_velocity))
