"""The soft step's stages, in order: substepped Gauss-Seidel with soft constraints, for bodies, joints and robots."""

from pathlib import Path

from ...program import Contents, Each, Kernel, Node, Repeat, When
from ...step import CHECK_DEFORMABLES, KEEP_ISLANDS_AWAKE, MICROSTEPS, PREPARE_DEFORMABLES
from .. import CAPABILITIES, Solver
from .fields import CONTACT_HISTORY, FIELDS


def _substeps(general: bool, swept: bool = False) -> Repeat:
    """The plain version leaves out robots, joints, mechanisms and deformables."""

    def extra(*body: Node) -> tuple[Node, ...]:
        return body if general else ()

    def over_joints(stage: str, robots_then: str) -> Repeat:
        return Repeat("joint_color", Each("joints", stage), Each("lane_slots", robots_then))

    def over_contacts(rows: str, stage: str, robots_then: str) -> Repeat:
        chains = When("has_chains", Each(rows, "request_links"), Each("lane_slots", "update_requested_links"))
        before = () if stage == "warm_start" else extra(chains)
        return Repeat("color", *before, Each(rows, stage), *extra(Each("lane_slots", robots_then)))

    def over_mechanisms(name: str) -> Repeat:
        return Repeat(f"{name}_round", Each("mechanisms", f"{name}_rows"), Each("lane_slots", f"settle_after_{name}"))

    push = Each("nodes", "push_nodes"), Each("lane_slots", "push_links")
    return Repeat(
        "substep",
        *extra(When("has_deformables", Each("lane_slots", "show_links"), *MICROSTEPS, *push)),
        *extra(Each("lane_slots", "orient_robots")),
        *extra(When("has_joints", Each("nodes", "record_jointed_poses"), Each("joints", "linearize_joints"))),
        *extra(Each("active_mechanisms", "linearize_mechanism")),
        When(
            "has_impacts",
            Each("bodies", "clear_delays"),
            Repeat("impact", over_contacts("rows_of_color", "reflect", "propagate_in_rounds")),
            Repeat("color", Each("rows_of_color", "delay_gaps")),
            *extra(Each("lane_slots", "finish_impacts")),
        ),
        When("has_bounce", Each("rows", "record_approach_speeds")),
        When("is_first_substep", over_contacts("rows_of_color", "warm_start", "collect_contact_impulses")),
        Each("nodes", "integrate_velocities"),
        *extra(over_joints("warm_start_joints", "collect_joint_impulses")),
        *extra(Each("lane_slots", "accelerate_robots"), over_mechanisms("coupling")),
        *extra(When("has_joints", Each("nodes", "predict_gyroscopic_change"), Each("joints", "add_curvature_terms"))),
        *extra(over_joints("solve_joints_with_bias", "propagate_after_joints")),
        When("has_rolling_friction", over_contacts("rows_of_color", "solve_rolling_friction", "propagate_in_rounds")),
        over_contacts("rows_of_color", "solve_with_bias", "propagate_after_bias"),
        *extra(When("has_joints", Each("nodes", "plan_swinging_travel"))),
        Each("nodes", "integrate_poses"),
        *extra(Each("lane_slots", "move_robots"), over_joints("relax_joints", "propagate_after_joints")),
        *extra(over_mechanisms("relaxing")),
        over_contacts("rows_of_mirrored_color", "relax", "propagate_after_relax"),
        *extra(Each("lane_slots", "relax_robots"), When("has_joints", Each("nodes", "finish_swinging_spin"))),
        *((Each("nodes", "record_paths"), Each("nodes", "sweep_nodes")) if swept else ()),
    )


COLOR = When(
    "is_busy",
    Each("once", "begin_solve"),
    Each("worlds", "begin_substeps"),
    Each("bodies_with_palettes", "clear_palettes"),
    Each("nodes", "request_substeps_for_spin", contended=True),
    Each("robots", "request_substeps_for_robot", contended=True),
    Each("joints", "request_substeps_for_joint", contended=True),
    Each("mechanisms", "request_substeps_for_mechanism", contended=True),
    Each("deforming_worlds", "request_substeps_for_proxies", contended=True),
    Each("pairs", "keep_color", contended=True),
    When("has_chains", Each("robots", "color_chain", contended=True)),
    Repeat(
        "color_round",
        Each("uncolored_pairs", "bid_for_color", contended=True),
        Each("uncolored_pairs", "claim_color", contended=True),
    ),
    Each("bins", "clear_bin"),
    Each("touching_pairs", "count_row", contended=True),
    Each("once", "sum_bins"),
    Each("touching_pairs", "assign_row", contended=True),
    Each("sorted_blocks", "sort_lanes"),
)

PREPARE_NODES = When(
    "is_unsolved",
    Each("nodes", "prepare_nodes"),
    Each("lane_slots", "prepare_robots"),
    Each("active_mechanisms", "prepare_mechanism"),
    PREPARE_DEFORMABLES,
)
PREPARE_JOINTS = When("has_joints", Each("joints", "prepare_joints"), Each("joints", "find_disturbances"))

SOLVE = (
    Kernel("prepare_nodes", PREPARE_NODES, resident_blocks=4),
    Kernel("prepare_rows", When("is_unsolved", Each("rows", "prepare_rows"), PREPARE_JOINTS), is_large=True),
    # Three kernels, so that on a GPU no tile pays for the registers of stages that it does without.
    *(
        Kernel(name, When("is_unsolved", When(test, substeps)), resident_blocks=blocks, is_large=True)
        for name, test, substeps, blocks in (
            ("solve", "is_plain", _substeps(general=False), 0),
            ("solve_general", "is_jointed", _substeps(general=True), 3),
            ("solve_swept", "has_sweeps", _substeps(general=True, swept=True), 0),
        )
    ),
)

CHECK = When("is_busy", Each("once", "mark_solved"), Each("rows", "find_collapses"))

COMMIT = When(
    "is_busy",
    CHECK_DEFORMABLES,
    Each("nodes", "check_finite"),
    Each("lane_slots", "finish_robots"),
    Each("nodes_that_may_sleep", "advance_sleep_timers"),
    KEEP_ISLANDS_AWAKE,
    Each("rows", "store_row_contacts"),
    Each("nodes", "commit_bodies"),
    Each("lane_slots", "commit_robots"),
    Each("joints", "commit_joint"),
    Each("active_mechanisms", "commit_mechanism"),
)

SOLVER = Solver(
    "soft_step",
    Path(__file__).with_name("soft_step.cuh"),
    # The second solve is only for tiles in which a contact has collapsed.
    step=(Kernel("color_contacts", COLOR), *SOLVE, Kernel("check_solve", CHECK), *SOLVE, Kernel("commit", COMMIT)),
    reset=(Kernel("reset_solver", Each("robots", "reset_robot_rate"), Each("joints", "reset_joint_history")),),
    supports=CAPABILITIES,
    fields=FIELDS,
    history=CONTACT_HISTORY,
    needs={
        "sorted_blocks": Contents.ROBOTS,
        "has_chains": Contents.ROBOTS,
        "joint_color": Contents.JOINTS,
        **dict.fromkeys(("active_mechanisms", "coupling_round", "relaxing_round"), Contents.MECHANISMS),
        "has_sweeps": Contents.FREE_BODIES,
        "is_plain": Contents.PLAIN_TILES,
        "is_jointed": Contents.GENERAL_TILES,
    },
    greatest={"contact_history.color": 2**31 - 1, "contact_history.slipping": 1},
)
