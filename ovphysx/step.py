"""What a step does, in order. Every program runs on one tile of worlds at a time, on either processor."""

from .kernels.program import Each, Kernel, Node, Program, Repeat, When


def _unless_idle(name: str, *body: Node) -> Kernel:
    """A tile whose worlds are all asleep or frozen skips these."""
    return Kernel(name, When("is_busy", *body))


def _unless_apart(name: str, *body: Node) -> Kernel:
    return Kernel(name, When("may_touch", *body))


def _over_joints(stage: str, robots_then: str) -> Repeat:
    return Repeat("joint_color", Each("joints", stage), Each("seats", robots_then))


def _substeps(general: bool, swept: bool = False) -> Repeat:
    """The plain version leaves out robots and joints."""

    def extra(*body: Node) -> tuple[Node, ...]:
        return body if general else ()

    def over_contacts(rows: str, stage: str, robots_then: str) -> Repeat:
        chains = When("has_chains", Each(rows, "ask_for_links"), Each("seats", "show_wanted_links"))
        shown = () if stage == "warm_start" else extra(chains)
        return Repeat("color", *shown, Each(rows, stage), *extra(Each("seats", robots_then)))

    return Repeat(
        "substep",
        *extra(Each("seats", "orient_robots")),
        *extra(When("has_joints", Each("nodes", "note_places"), Each("joints", "aim_joints"))),
        When(
            "has_impacts",
            Each("bodies", "clear_delays"),
            Repeat("impact", over_contacts("rows_of_color", "reflect", "answer_in_rounds")),
            Repeat("color", Each("rows_of_color", "delay_gaps")),
            *extra(Each("seats", "finish_impacts")),
        ),
        When("has_bounce", Each("rows", "note_approach")),
        When("is_first_substep", over_contacts("rows_of_color", "warm_start", "collect_from_contacts")),
        Each("nodes", "integrate_velocities"),
        *extra(_over_joints("warm_start_joints", "collect_from_joints")),
        *extra(Each("seats", "accelerate_robots")),
        *extra(When("has_joints", Each("nodes", "foresee_wobble"), Each("joints", "aim_chords"))),
        *extra(_over_joints("push_joints", "answer_joints")),
        When("has_resistance", over_contacts("rows_of_color", "resist", "answer_in_rounds")),
        over_contacts("rows_of_color", "push_apart", "answer_push"),
        *extra(When("has_joints", Each("nodes", "plan_swing"))),
        Each("nodes", "integrate_poses"),
        *extra(Each("seats", "move_robots"), _over_joints("relax_joints", "answer_joints")),
        over_contacts("rows_of_mirrored_color", "relax", "answer_relax"),
        *extra(Each("seats", "relax_robots"), When("has_joints", Each("nodes", "finish_swing"))),
        *((Each("nodes", "note_paths"), Each("nodes", "sweep_nodes")) if swept else ()),
    )


ACCEPT_WRITES = Kernel(
    "accept_writes",
    Each("bodies_with_watched_properties", "accept_properties"),
    Each("robots_with_watched_roots", "accept_roots"),
    Each("robots_with_watched_dofs", "accept_dofs"),
    Each("bodies_with_watched_state", "accept_state"),
    Each("watched_seats", "pose_edited_robots"),
    Each("worlds", "judge_edits"),
)

BEGIN = Kernel(
    "begin",
    Each("once", "begin_tile"),
    Each("worlds", "begin_world"),
    Each("animated_bodies", "aim_animation"),
    Each("forced_bodies", "sum_authored_forces"),
    Each("bodies_that_may_sleep", "stir_bodies"),
    Each("worlds", "excuse_world"),
)

FIT_TREES = (
    When("tree_is_stale", Each("shapes", "key_leaf"), Repeat("sort_pass", Each("shapes", "order_leaves"))),
    Repeat("tree_level", Each("shapes", "fit_tree_node")),
    Each("once", "age_tree"),
)

BOUND_SHAPES = _unless_apart("bound_shapes", Each("shapes", "place_shapes"), *FIT_TREES)

FIND_PAIRS = _unless_apart(
    "broad_phase",
    Repeat("waking", Each("shapes", "spread_waking")),
    Each("shapes", "find_pairs"),
    Each("worlds", "check_capacity"),
    Each("shapes", "list_pairs", contended=True),
)

COLLIDE_PRIMITIVES = Kernel(
    "collide_primitives",
    Each("round_plane_pairs", "collide_round_plane_pairs"),
    Each("box_plane_pairs", "collide_box_plane_pairs"),
    Each("round_round_pairs", "collide_round_round_pairs"),
    Each("sphere_box_pairs", "collide_sphere_box_pairs"),
    Each("capsule_box_pairs", "collide_capsule_box_pairs"),
    Each("box_box_pairs", "collide_box_box_pairs"),
)

COLLIDE_HULLS = Kernel(
    "collide_hulls",
    Each("convex_plane_pairs", "collide_convex_plane_pairs"),
    Each("convex_pairs", "collide_convex_pairs"),
    Each("round_mesh_pairs", "collide_round_mesh_pairs"),
    Each("mesh_pairs", "collide_mesh_pairs"),
)

COLOR = _unless_idle(
    "color_contacts",
    Each("shapes_at_seams", "remove_ghost_contacts"),
    Each("bodies_with_palettes", "clear_palettes"),
    Each("nodes", "demand_for_spin", contended=True),
    Each("robots", "demand_for_robot", contended=True),
    Each("joints", "demand_for_joint", contended=True),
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
    Each("reseated_blocks", "reseat_robots"),
)


def _unless_solved(name: str, *body: Node) -> Kernel:
    return Kernel(name, When("is_unsolved", *body))


SOLVE = (
    _unless_solved("prepare_nodes", Each("nodes", "prepare_nodes"), Each("seats", "prepare_robots")),
    _unless_solved(
        "prepare_rows",
        Each("rows", "prepare_rows"),
        When("has_joints", Each("joints", "prepare_joints"), Each("joints", "find_disturbances")),
    ),
    # Three kernels, so that on a GPU no tile pays for the registers of stages that it does without.
    _unless_solved("solve", When("is_plain", _substeps(general=False))),
    _unless_solved("solve_general", When("is_jointed", _substeps(general=True))),
    _unless_solved("solve_swept", When("has_sweeps", _substeps(general=True, swept=True))),
)

JUDGE = _unless_idle("judge", Each("once", "note_solved"), Each("rows", "find_collapses"))

COMMIT = Kernel(
    "commit",
    When(
        "is_busy",
        Each("nodes", "check_finite"),
        Each("seats", "finish_robots"),
        Each("nodes_that_may_sleep", "time_rest"),
        Repeat("unrest", Each("pairs", "spread_unrest", contended=True)),
        Each("rows", "remember_contacts"),
        When("may_touch", Each("shapes", "link_contacts")),
        Each("nodes", "commit_bodies"),
        Each("seats", "commit_robots"),
        Each("joints", "commit_joint"),
        Each("animated_bodies", "advance_clock"),
    ),
    Each("bodies_with_forces", "use_up_forces"),
)

COMMIT_SHARED = Kernel(
    "commit_shared", Each("bodies", "commit_shared_bodies"), Each("animated_bodies", "advance_clock")
)

RESET = Kernel(
    "reset",
    Each("bodies", "reset_bodies"),
    Each("robots", "reset_dofs"),
    Each("seats", "pose_reset_robots"),
    Each("joints", "reset_joint"),
    Each("shapes", "forget_contacts"),
    Each("worlds", "clear_flags"),
)

START = Kernel(
    "start",
    Each("shapes", "size_shapes"),
    Each("bodies", "publish_bodies"),
    Each("robots", "publish_dofs"),
    Each("seats", "pose_all_robots"),
)

PROGRAMS: dict[str, Program] = {
    "step": (
        *(ACCEPT_WRITES, BEGIN),
        *(BOUND_SHAPES, FIND_PAIRS, COLLIDE_PRIMITIVES, COLLIDE_HULLS),
        *(COLOR, *SOLVE, JUDGE, *SOLVE, COMMIT),
    ),
    "step_shared": (ACCEPT_WRITES, BEGIN, BOUND_SHAPES, COMMIT_SHARED),  # runs first, on what every world sees
    "accept": (ACCEPT_WRITES,),
    "reset": (RESET,),
    "start": (START,),
    "measure": (Kernel("measure", Each("seats", "measure_robots")),),
    "locate": (Kernel("locate", Each("shapes", "locate_shapes"), *FIT_TREES),),
    # Requests. Each is one stage over the whole scene, which is spread over all threads whatever the tiles.
    "cast_rays": (Kernel("cast_rays", Each("rays", "cast_rays")),),
    "probe": (Kernel("probe", Each("probed_worlds", "probe_world")),),
    "sum_forces": (Kernel("sum_forces", Each("all_worlds", "sum_contact_forces")),),
    "list_points": (Kernel("list_points", Each("all_worlds", "list_contact_points")),),
}
