"""Task programs: a few steps in, and verified demonstrations out."""

from ovphysx.lab.programs.cell import Cell
from ovphysx.lab.programs.compiler import Compiled
from ovphysx.lab.programs.engine import AtomicActionEngine, Outcome
from ovphysx.lab.programs.program import ObjectCfg, Program, SkillProfileCfg, load_program
from ovphysx.lab.programs.reading import check_dataset, replay_dataset
from ovphysx.lab.programs.runs import evaluate_policy, run_program
from ovphysx.lab.programs.steps import (
    Barrier,
    CoordinatedPickment,
    CoordinatedPlacement,
    Expect,
    HandOver,
    MoveEndEffector,
    MoveHeldObject,
    MoveJoints,
    Parallel,
    Pick,
    Place,
    Press,
    Settle,
    Slide,
    Step,
    Twist,
)

__all__ = [
    "AtomicActionEngine",
    "Barrier",
    "Cell",
    "Compiled",
    "CoordinatedPickment",
    "CoordinatedPlacement",
    "Expect",
    "HandOver",
    "MoveEndEffector",
    "MoveHeldObject",
    "MoveJoints",
    "ObjectCfg",
    "Outcome",
    "Parallel",
    "Pick",
    "Place",
    "Press",
    "Program",
    "Settle",
    "SkillProfileCfg",
    "Slide",
    "Step",
    "Twist",
    "check_dataset",
    "evaluate_policy",
    "load_program",
    "replay_dataset",
    "run_program",
]
