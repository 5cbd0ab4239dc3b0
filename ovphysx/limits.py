"""The most that a scene may hold. Each is checked before the memory or the time that it would take is spent."""

from dataclasses import dataclass

from ovphysx.tensors.errors import PhysXValueError


@dataclass(frozen=True)
class Limit:
    most: int
    of: str

    def check(self, count: int, subject: str, error: type[PhysXValueError] = PhysXValueError) -> None:
        """`subject` begins the message, as in "/World/terrain has"."""
        if count > self.most:
            raise error(f"{subject} {count:,} {self.of}, and the limit is {self.most:,}")


WORLDS = Limit(2**24, "worlds")
BODIES = Limit(2**24, "bodies")
SHAPES = Limit(2**25, "colliders")
PRIMS = Limit(2**24, "prims")  # of one stage, with its scenegraph instances unfolded
COPIES = Limit(2**26, "prims")  # that the point instances of one stage amount to
INSTANCED_JOINTS = Limit(2**20, "joints")  # that the joint instancers of one stage amount to
TRIANGLES = Limit(2**25, "triangles")  # of one mesh
FIELD_RESOLUTION = Limit(1024, "cells")  # of a distance field, along its mesh's longest side
FIELD_CELLS = Limit(2**23, "cells")  # that its surface covers
FILL_SPHERES = Limit(4000, "spheres")  # in one mesh
LATTICE_CELLS = Limit(2**18, "cells")  # of the lattice whose tetrahedra fill a mesh
NODES = Limit(2**26, "nodes")  # of all deformables
NESTING = Limit(1000, "levels of nesting")  # of prims, or of a file's elements
DEGREES_OF_FREEDOM = Limit(2048, "degrees of freedom")  # of one articulation
