"""Generated concave meshes, as points and quads that face outwards."""

from typing import NamedTuple

import numpy as np

PITCH, MAJOR = 0.002, 0.008  # M16
MINOR = MAJOR - 0.5413 * PITCH
NUT_HEIGHT, NUT_FLATS = 0.013, 0.024
CUP = [(0, 0), (0.04, 0), (0.04, 0.08), (0.036, 0.08), (0.036, 0.004), (0, 0.004)]
_TURN = np.array([0, 2, 7, 11, 16]) / 16  # ISO 68-1: a crest, a flank, a root and a flank, in pitches


class Quads(NamedTuple):
    points: np.ndarray
    faces: np.ndarray

    def moved(self, offset):
        return self._replace(points=self.points + offset)

    def __add__(self, other):
        return Quads(np.vstack([self.points, other.points]), np.vstack([self.faces, other.faces + len(self.points)]))


def revolved(radii, heights, segments=None):
    """[steps + 1, rows]: an outline that goes anticlockwise with z up and r to the right, at each angle about z."""
    steps = segments or len(radii) - 1
    angles = np.linspace(0, 2 * np.pi, steps + 1)[:, None]
    points = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), axis=-1)
    at = np.arange(points.size // 3).reshape(points.shape[:2])
    faces = np.stack([at[:-1, :-1], at[1:, :-1], at[1:, 1:], at[:-1, 1:]], axis=-1)
    return Quads(points.reshape(-1, 3), faces.reshape(-1, 4))


def lathe(outline, segments=64):
    return revolved(*np.transpose(outline), segments)


def _thread(length, play, segments):
    """The radii and heights of a right-handed thread, from z = 0 up."""
    rise = np.linspace(0, 1, segments + 1)[:, None]
    turns = (np.arange(-2, length / PITCH + 2)[:, None] + _TURN[:-1]).ravel()
    heights = np.clip(PITCH * (turns + rise), 0, length)
    return np.interp((heights / PITCH - rise) % 1, _TURN, [MAJOR, MAJOR, MINOR, MINOR, MAJOR]) + play, heights


def bolt(length=0.04, segments=64):
    radii, heights = _thread(length, -1e-4, segments)
    return revolved(np.pad(radii, ((0, 0), (1, 1))), np.pad(heights, ((0, 0), (1, 1)), "edge"))


def nut(segments=72):
    """It fits the bolt wherever its height is `PITCH` times its turns about z."""
    radii, heights = _thread(NUT_HEIGHT, 1e-4, segments)
    hexagon = NUT_FLATS / 2 / np.cos(np.linspace(0, 2 * np.pi, segments + 1)[:, None] % (np.pi / 3) - np.pi / 6)
    return revolved(
        np.hstack([radii[:, ::-1], hexagon, hexagon, radii[:, -1:]]),
        np.hstack([heights[:, ::-1], heights[:, [0, -1, -1]]]),
    )


def peg(diameter, length=0.03):
    return lathe([(0, 0), (diameter / 2, 0), (diameter / 2, length), (0, length)])


def socket(diameter, depth=0.02, width=0.03, floor=0.005):
    """A blind hole, whose mouth is at z = 0."""
    bottom, inner, outer = -depth - floor, diameter / 2, width / 2
    return lathe([(0, bottom), (outer, bottom), (outer, 0), (inner, 0), (inner, -depth), (0, -depth)])


def cup():
    return lathe(CUP)


def bowl(radius=0.5, wall=0.03, rows=96, segments=128):
    """Half a hollow ball about the origin."""
    angles = np.linspace(0, np.pi / 2, rows + 1)
    arc = np.column_stack([np.sin(angles), -np.cos(angles)])
    return lathe(np.vstack([(radius + wall) * arc[::8], radius * arc[::-1]]), segments)


def ring(radius=0.03, wire=0.006, rows=16, segments=40):
    angles = np.linspace(0, 2 * np.pi, rows + 1)
    return lathe(np.column_stack([radius + wire * np.cos(angles), wire * np.sin(angles)]), segments)


def block(*half):
    corners = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)
    faces = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    return Quads(corners * half, np.array(faces))
