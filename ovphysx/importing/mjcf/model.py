"""A model that MuJoCo has compiled, with what its readers share."""

from functools import cached_property
from typing import Any

from ovphysx.description import Floats
from ovphysx.extras import require
from ovphysx.geometry.poses import Pose
from ovphysx.importing.blueprint import Inertial, frame_inertial
from ovphysx.importing.documents import Document
from ovphysx.importing.mjcf.files import ModelFiles


class Compiled:
    def __init__(self, document: Document) -> None:
        self._mujoco = require("mujoco", "mujoco", "an MJCF file")
        files = ModelFiles(document)
        # Without a handler, MuJoCo prints its warnings and leaves a log file in the working directory.
        self.warnings: list[str] = []
        handler = self._mujoco.get_mju_user_warning()
        self._mujoco.set_mju_user_warning(self.warnings.append)
        try:
            self.model: Any = self._mujoco.MjModel.from_xml_path(files.main, files.contents)
        except (ValueError, self._mujoco.FatalError) as error:
            raise document.error(f"MuJoCo cannot compile it: {files.with_real_names(str(error))}") from None
        finally:
            self._mujoco.set_mju_user_warning(handler)

    def name(self, kind: str, index: int) -> str:
        """`kind` is "body", "joint" and so on. What has no name is numbered."""
        code = getattr(self._mujoco.mjtObj, f"mjOBJ_{kind.upper()}")
        return str(self._mujoco.mj_id2name(self.model, code, index) or f"{kind}_{index}")

    def word(self, enumeration: str, value: int) -> str:
        """`word("Geom", 0)` is "plane"."""
        return str(getattr(self._mujoco, f"mjt{enumeration}")(int(value)).name.partition("_")[2].lower())

    def flags(self, enumeration: str, bits: int) -> list[str]:
        """`flags("Disable", 1)` is ["constraint"]."""
        return [self.word(f"{enumeration}Bit", 1 << bit) for bit in range(bits.bit_length()) if bits >> bit & 1]

    def is_on(self, *flags: str) -> bool:
        """Whether none of these is disabled."""
        return set(flags).isdisjoint(self.flags("Disable", self.model.opt.disableflags))

    @cached_property
    def frame_inertial(self) -> Inertial:
        return frame_inertial(self.model.body_mass[self.model.body_mass > 0].tolist())


def pose_of(position: Floats, wxyz: Floats) -> Pose:
    return Pose.of([*position.tolist(), *wxyz[1:].tolist(), float(wxyz[0])])
