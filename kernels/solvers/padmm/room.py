"""The room that a world needs in PADMM's workspace."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def room_for(buffers: Mapping[str, NDArray[Any]]) -> dict[str, int]:
    """The most that any world has of each item of the workspace, but for pairs."""
    robots, joints, mechanisms = buffers["robot"], buffers["joint"], buffers["mechanism"]
    worlds = buffers["body"]["world"]
    bodies = int(np.bincount(worlds).max(initial=0))
    # A row over several joints or bodies takes a slot for each of its terms, and one of its own.
    owners = (
        (worlds, 6 * (buffers["link"]["root"] >= 0)),
        (robots["world"], 3 * buffers["topology"]["mimic_count"][robots["topology"]]),
        (joints["world"], joints["row_count"]),
        (
            mechanisms["world"],
            np.array([_slots(buffers, each) for each in buffers["mechanism_type"]])[mechanisms["type"]],
        ),
    )
    rows = sum(np.bincount(owner, counts, len(buffers["world"])) for owner, counts in owners)
    return {"body": bodies, "block": bodies * (bodies - 1) // 2, "row": int(np.max(rows))}


def _slots(buffers: Mapping[str, NDArray[Any]], kind: np.void) -> int:
    rows = buffers["mechanism_row"][kind["first_mechanism_row"] :][: kind["mechanism_row_count"]]
    terms = np.append(buffers["length"]["term_count"][kind["first_length"] :][: kind["length_count"]], 0)
    return int((1 + terms[rows["length"]] + terms[rows["other_length"]]).sum())
