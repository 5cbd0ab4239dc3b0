"""What the solvers in maximal coordinates share: every link is a body of its own, and every joint is a set of rows.

A solver in this family builds its step with `step_with`, and finds the impulses of each substep in its own way.
"""

from ..program import Contents, Each, Kernel, Node, Program, Repeat, When
from ..step import CHECK_DEFORMABLES, KEEP_ISLANDS_AWAKE, MICROSTEPS, PREPARE_DEFORMABLES

Stages = tuple[Node, ...]
NEEDS = {"active_mechanisms": Contents.MECHANISMS}
RESET = Each("robots", "reset_dof_memory"), Each("bodies", "reset_tension")


def step_with(*solve: Node, first: Stages = (), after: Stages = (), last: Stages = ()) -> Program:
    """`solve` leads from the nodes' free twists to those that they move by, and `after` may change them once more.

    `first` and `last` run once in a step. The solver also defines the stages `begin_solve`, `prepare_contacts`,
    `predict_nodes`, `store_row_contacts` and `commit_robots`, and the function `deformable_relaxation`.
    """
    prepare = (
        Each("once", "begin_solve"),
        Each("worlds", "begin_substeps"),
        Each("all_nodes", "prepare_nodes"),
        Each("lane_slots", "prepare_dofs"),
        Each("joints", "prepare_joints"),
        Each("mechanisms", "prepare_mechanism"),
        Each("pairs", "count_contact", contended=True),
        Each("all_nodes", "reserve_contact_list", contended=True),
        Each("contacts", "list_contact", contended=True),
        Each("all_nodes", "sort_contact_list"),
        Each("lane_slots", "find_responses"),
        Each("contacts", "prepare_contacts"),
        PREPARE_DEFORMABLES,
    )
    substeps = Repeat(
        "substep",
        When("has_deformables", *MICROSTEPS, Each("all_nodes", "push_nodes")),
        Each("active_mechanisms", "linearize_mechanism"),
        Each("all_nodes", "predict_nodes"),
        *solve,
        Each("joints", "sum_joint_impulses"),
        When("has_joints", Each("all_nodes", "sum_joint_tensions")),
        Each("all_nodes", "integrate_nodes"),
        *after,
    )
    commit = (
        CHECK_DEFORMABLES,
        Each("all_nodes", "check_nodes"),
        Each("lane_slots", "finish_dofs"),
        Each("nodes_with_timers", "advance_sleep_timers"),
        KEEP_ISLANDS_AWAKE,
        Each("contacts", "store_row_contacts"),
        Each("all_nodes", "commit_bodies"),
        Each("lane_slots", "commit_robots"),
        Each("joints", "commit_joint"),
        Each("active_mechanisms", "commit_mechanism"),
    )
    return (
        Kernel("prepare", When("is_busy", *prepare, *first), resident_blocks=1),
        Kernel("solve", When("is_busy", substeps), resident_blocks=1, is_large=True),
        Kernel("commit", When("is_busy", *commit, *last), resident_blocks=1),
    )
