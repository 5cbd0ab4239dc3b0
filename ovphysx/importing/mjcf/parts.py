"""What the elements of an MJCF model have become, by MuJoCo's numbers, for those that refer to them."""

from dataclasses import dataclass, field
from typing import Any

from ovphysx.importing.blueprint import Blueprint, Element, Flex, Joint, Link, Shape, Site
from ovphysx.importing.mjcf.model import Compiled


@dataclass
class Parts:
    compiled: Compiled
    blueprint: Blueprint
    links: list[Link]
    shapes: list[Shape]
    sites: list[Site]
    joints: dict[int, Joint] = field(default_factory=dict)  # a free joint has no entry
    flexes: list[Flex | Shape] = field(default_factory=list)  # a rigid one is a shape
    tendons: list[Element] = field(default_factory=list)
    actuators: dict[int, Element] = field(default_factory=dict)  # those that are simulated

    def softness(self, solref: Any, solimp: Any, suffix: str = "") -> dict[str, Any]:
        """As in MuJoCo, a time constant is at least two of the file's steps."""
        first, second = solref.tolist()
        if first > 0 and self.compiled.is_on("refsafe"):
            first = max(first, 2 * self.compiled.model.opt.timestep)
        return {f"mjc:solref{suffix}": [first, second], f"mjc:solimp{suffix}": solimp.tolist()}


def range_values(name: str, is_limited: Any, ends: Any) -> dict[str, Any]:
    return {f"{name}:min": float(ends[0]), f"{name}:max": float(ends[1])} if is_limited else {}
