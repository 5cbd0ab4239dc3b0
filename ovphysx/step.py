"""What a step does, in order. Every program runs on one tile of worlds at a time, on either processor."""

from .kernels.program import Each, Kernel, Node, Program, Repeat, When


def _unless_idle(name: str, *body: Node) -> Kernel:
    """A tile whose worlds are all asleep or frozen skips these."""
    return Kernel(name, When("is_busy", *body))


def _substeps(*last: Node) -> Repeat:
    return Repeat(
        "substep",
        When("has_bounce", Each("rows", "note_approach")),
        Each("nodes", "integrate_velocities"),
        When("is_first_substep", Repeat("color", Each("rows_of_color", "warm_start"))),
        When("has_resistance", Repeat("color", Each("rows_of_color", "resist"))),
        Repeat("color", Each("rows_of_color", "push_apart")),
        Each("nodes", "integrate_poses"),
        Repeat("color", Each("rows_of_mirrored_color", "relax")),
        *last,
    )


ACCEPT_WRITES = Kernel(
    "accept_writes",
    Each("bodies_with_watched_properties", "accept_properties"),
    Each("bodies_with_watched_state", "accept_state"),
    Each("worlds", "judge_edits"),
)

BEGIN = Kernel(
    "begin",
    Each("once", "begin_tile"),
    Each("worlds", "begin_world"),
    Each("animated_bodies", "aim_animation"),
    Each("forced_bodies", "sum_authored_forces"),
    Each("bodies_that_may_sleep", "stir_body"),
    Each("worlds", "excuse_world"),
)

BOUND_SHAPES = _unless_idle(
    "bound_shapes",
    Each("shapes", "place_shapes"),
    When("tree_is_stale", Each("shapes", "key_leaf"), Repeat("sort_pass", Each("shapes", "order_leaves"))),
    Repeat("tree_level", Each("shapes", "fit_tree_node")),
    Each("once", "age_tree"),
)

FIND_PAIRS = _unless_idle(
    "broad_phase",
    Repeat("waking", Each("shapes", "spread_waking")),
    Each("shapes", "find_pairs"),
    Each("worlds", "check_capacity"),
    Each("shapes", "list_pairs", contended=True),
)

COLLIDE_PRIMITIVES = Kernel(
    "collide_primitives",
    Each("round_plane_pairs", "touch_round_plane"),
    Each("box_plane_pairs", "touch_box_plane"),
    Each("round_round_pairs", "touch_round_round"),
    Each("sphere_box_pairs", "touch_sphere_box"),
    Each("capsule_box_pairs", "touch_capsule_box"),
    Each("box_box_pairs", "touch_box_box"),
)

COLLIDE_HULLS = Kernel("collide_hulls", Each("convex_pairs", "touch_convex"), Each("mesh_pairs", "touch_mesh"))

COLOR = _unless_idle(
    "color_contacts",
    Each("bodies", "clear_palette"),
    Each("pairs", "keep_color", contended=True),
    Repeat(
        "color_round",
        Each("uncolored_pairs", "bid_for_color", contended=True),
        Each("uncolored_pairs", "claim_color", contended=True),
    ),
    Each("bins", "clear_bin"),
    Each("touching_pairs", "count_row", contended=True),
    Each("once", "sum_bins"),
    Each("touching_pairs", "assign_row", contended=True),
)

PREPARE = _unless_idle("prepare", Each("nodes", "prepare_nodes"), Each("rows", "prepare_rows"))

# Two kernels, so that on a GPU only the tiles that sweep pay for its registers.
SOLVE = _unless_idle("solve", When("has_no_sweeps", _substeps()))
SOLVE_AND_SWEEP = Kernel(
    "solve_and_sweep", When("has_sweeps", _substeps(Each("nodes", "note_paths"), Each("nodes", "sweep_nodes")))
)

COMMIT = Kernel(
    "commit",
    When(
        "is_busy",
        Each("nodes", "check_finite"),
        Each("nodes_that_may_sleep", "time_rest"),
        Repeat("unrest", Each("pairs", "spread_unrest", contended=True)),
        Each("rows", "remember_contacts"),
        Each("shapes", "link_contacts"),
        Each("nodes", "commit_bodies"),
        Each("animated_bodies", "advance_clock"),
    ),
    Each("bodies_with_forces", "use_up_forces"),
)

COMMIT_SHARED = Kernel(
    "commit_shared", Each("bodies", "commit_shared_bodies"), Each("animated_bodies", "advance_clock")
)

RESET = Kernel(
    "reset", Each("bodies", "reset_bodies"), Each("shapes", "forget_contacts"), Each("worlds", "clear_flags")
)

PROGRAMS: dict[str, Program] = {
    "step": (
        *(ACCEPT_WRITES, BEGIN),
        *(BOUND_SHAPES, FIND_PAIRS, COLLIDE_PRIMITIVES, COLLIDE_HULLS),
        *(COLOR, PREPARE, SOLVE, SOLVE_AND_SWEEP, COMMIT),
    ),
    "step_shared": (ACCEPT_WRITES, BEGIN, BOUND_SHAPES, COMMIT_SHARED),  # runs first, on what every world sees
    "accept": (ACCEPT_WRITES,),
    "reset": (RESET,),
    "start": (Kernel("start", Each("shapes", "size_shapes"), Each("bodies", "publish_bodies")),),
}
