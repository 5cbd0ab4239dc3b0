"""A model that MuJoCo has compiled, with what its readers share."""

import uuid
from typing import Any

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry.poses import Pose
from ovphysx.usd.diagnostics import one_line
from ovphysx.usd.importing.documents import Document
from ovphysx.usd.importing.libraries import require


class Compiled:
    def __init__(self, document: Document) -> None:
        self._mujoco = require("mujoco")
        # MuJoCo reads only UTF-8, and goes by the extension. It gets our text as a file that is beside the real one.
        stand_in = str(document.path.with_name(f"{uuid.uuid4().hex}.xml"))
        # Without a handler, MuJoCo prints its warnings and leaves a log file in the working directory.
        self.warnings: list[str] = []
        handler = self._mujoco.get_mju_user_warning()
        self._mujoco.set_mju_user_warning(self.warnings.append)
        try:
            self.model: Any = self._mujoco.MjModel.from_xml_path(stand_in, {stand_in: document.text.encode()})
        except (ValueError, self._mujoco.FatalError) as error:
            reason = one_line(str(error).replace(stand_in, document.name))
            raise document.error(f"MuJoCo cannot compile it: {reason}") from None
        finally:
            self._mujoco.set_mju_user_warning(handler)

    def name(self, kind: str, index: int) -> str:
        """`kind` is "body", "joint" and so on. What has no name is numbered."""
        code = getattr(self._mujoco.mjtObj, f"mjOBJ_{kind.upper()}")
        return str(self._mujoco.mj_id2name(self.model, code, index) or f"{kind}_{index}")

    def word(self, enumeration: str, value: int) -> str:
        """`word("Geom", 0)` is "plane"."""
        return str(getattr(self._mujoco, f"mjt{enumeration}")(int(value)).name.partition("_")[2].lower())

    def is_on(self, *flags: str) -> bool:
        """Whether none of these is disabled. Older versions of MuJoCo lack some."""
        bits = (int(getattr(self._mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}", 0)) for flag in flags)
        return not any(self.model.opt.disableflags & bit for bit in bits)

    def nonzero(self, field: str) -> list[int]:
        """The rows of an array that are not all zero; none if this version of MuJoCo has no such array."""
        return [row for row, values in enumerate(getattr(self.model, field, ())) if np.any(values)]


def pose_of(position: Floats, wxyz: Floats) -> Pose:
    return Pose.of([*position.tolist(), *wxyz[1:].tolist(), float(wxyz[0])])
