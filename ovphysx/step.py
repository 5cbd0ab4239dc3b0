"""What a step does, in order. Every program runs on one tile of worlds at a time, on either processor."""

from .kernels.program import Each, Kernel, Program, Repeat, When

ACCEPT_WRITES = Kernel(
    "accept_writes",
    Each("bodies_with_watched_properties", "accept_properties"),
    Each("bodies_with_watched_state", "accept_state"),
    Each("worlds", "judge_edits"),
)

BOUND_SHAPES = Kernel(
    "bound_shapes",
    Each("once", "begin_tile"),
    Each("worlds", "begin_world"),
    Each("shapes", "place_shapes"),
    When("tree_is_stale", Each("shapes", "key_leaf"), Repeat("sort_pass", Each("shapes", "order_leaves"))),
    Repeat("tree_level", Each("shapes", "fit_tree_node")),
)

FIND_PAIRS = Kernel(
    "broad_phase",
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

COLLIDE_HULLS = Kernel("collide_hulls", Each("hull_pairs", "touch_hull"))

COLOR = Kernel(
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

PREPARE = Kernel("prepare", Each("nodes", "prepare_nodes"), Each("rows", "prepare_rows"))

SOLVE = Kernel(
    "solve",
    Repeat(
        "substep",
        When("has_bounce", Each("rows", "note_approach")),
        Each("nodes", "integrate_velocities"),
        When("is_first_substep", Repeat("color", Each("rows_of_color", "warm_start"))),
        Repeat("color", Each("rows_of_color", "push_apart")),
        Each("nodes", "integrate_poses"),
        Repeat("color", Each("rows_of_mirrored_color", "relax")),
    ),
)

COMMIT = Kernel(
    "commit",
    Each("nodes", "check_finite"),
    Each("rows", "remember_contacts"),
    Each("shapes", "link_contacts"),
    Each("nodes", "commit_bodies"),
)

RESET = Kernel(
    "reset", Each("bodies", "reset_bodies"), Each("shapes", "forget_contacts"), Each("worlds", "clear_flags")
)

PROGRAMS: dict[str, Program] = {
    "step": (ACCEPT_WRITES, BOUND_SHAPES, FIND_PAIRS, COLLIDE_PRIMITIVES, COLLIDE_HULLS, COLOR, PREPARE, SOLVE, COMMIT),
    # Runs first, on the shapes that every world sees.
    "step_shared": (ACCEPT_WRITES, BOUND_SHAPES, Kernel("move_shared", Each("bodies", "commit_shared_bodies"))),
    "accept": (ACCEPT_WRITES,),
    "reset": (RESET,),
    "publish": (Kernel("publish", Each("bodies", "publish_bodies")),),
}
