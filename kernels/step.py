"""What a step does, in order, whatever the solver. Every program runs on one tile of worlds at a time."""

from pathlib import Path

from ..tensors.fields import FIELDS
from .program import Contents, Each, Kernel, Library, Program, Repeat, When, kernels_of, loops_of


def programs_with(solve: Program, reset: Program) -> dict[str, Program]:
    """The programs of a scene, given its solver's kernels."""
    collide = BOUND_SHAPES, FIND_PROXIES, BROAD_PHASE, COLLIDE_PRIMITIVES, COLLIDE_HULLS, COLLIDE_FIELDS, REMOVE_GHOSTS
    return {
        "step": (ACCEPT_WRITES, BEGIN, *collide, *solve, FINISH),
        "step_shared": (ACCEPT_WRITES, BEGIN, BOUND_SHAPES, COMMIT_SHARED),  # runs first, on what every world sees
        "accept": (ACCEPT_WRITES,),
        "reset": (*reset, RESET),
        "start": (START,),
        **{kernel.name: (kernel,) for kernel in ON_DEMAND},
    }


ACCEPT_WRITES = Kernel(
    "accept_writes",
    Each("bodies_with_watched_properties", "accept_properties"),
    Each("robots_with_watched_roots", "accept_roots"),
    Each("robots_with_watched_dofs", "accept_dofs"),
    Each("bodies_with_watched_state", "accept_state"),
    Each("watched_lane_slots", "pose_edited_robots"),
    Each("watched_mechanisms", "accept_actuators"),
    Each("robots_with_watched_delays", "accept_delays"),
    Each("watched_particles", "accept_particles"),
    Each("watched_deformables", "accept_material"),
    Each("worlds", "update_world_status"),
)

BEGIN = Kernel(
    "begin",
    Each("once", "begin_tile"),
    Each("worlds", "begin_world"),
    Each("animated_bodies", "sample_animation"),
    Each("forced_bodies", "sum_authored_forces"),
    Each("bodies_that_may_sleep", "wake_disturbed_bodies"),
    Each("worlds", "skip_sleeping_world"),
    Each("mechanisms", "begin_mechanism"),
    Each("adhering_worlds", "add_adhesion"),
    Each("delayed_robots", "delay_commands"),
)

FIT_TREES = (
    When("tree_is_stale", Each("shapes", "key_leaf"), Repeat("sort_pass", Each("shapes", "order_leaves"))),
    Repeat("tree_level", Each("shapes", "fit_tree_node")),
    Each("once", "age_tree"),
)

BOUND_SHAPES = Kernel("bound_shapes", When("may_touch", Each("shapes", "place_shapes"), *FIT_TREES))

FIND_PROXIES = Kernel(
    "find_proxies", When("has_deformables", Each("bodies", "clear_proxies"), Each("deforming_worlds", "find_proxies"))
)

BROAD_PHASE = Kernel(
    "broad_phase",
    When(
        "may_touch",
        Repeat("waking", Each("shapes", "propagate_waking")),
        Each("shapes", "find_pairs"),
        Each("worlds", "check_capacity"),
        Each("shapes", "list_pairs", contended=True),
    ),
    resident_blocks=4,
)

_PRIMITIVE_PAIRS = {
    "round_plane_pairs": Contents.ROUND_SHAPES | Contents.PLANES,
    "box_plane_pairs": Contents.BOXES | Contents.PLANES,
    "round_round_pairs": Contents.ROUND_SHAPES,
    "sphere_box_pairs": Contents.SPHERES | Contents.BOXES,
    "capsule_box_pairs": Contents.CAPSULES | Contents.BOXES,
    "box_box_pairs": Contents.BOXES,
}
_GENERAL_PAIRS = {
    "convex_plane_pairs": Contents.CONVEX_SHAPES | Contents.PLANES,
    "convex_pairs": Contents.CONVEX_SHAPES,
    "round_mesh_pairs": Contents.ROUND_SHAPES | Contents.MESHES,
    "mesh_pairs": Contents.MESHES,
}
COLLIDE_PRIMITIVES = Kernel("collide_primitives", *(Each(pairs, f"collide_{pairs}") for pairs in _PRIMITIVE_PAIRS))
COLLIDE_HULLS = Kernel("collide_hulls", *(Each(pairs, f"collide_{pairs}") for pairs in _GENERAL_PAIRS), is_large=True)
COLLIDE_FIELDS = Kernel("collide_fields", Each("field_pairs", "collide_field_pairs"), is_large=True)
REMOVE_GHOSTS = Kernel("remove_ghosts", Each("shapes_at_seams", "remove_ghost_contacts"))

# For a solver that lets bodies sleep: it runs this between `update_sleep_timers` and `commit_nodes`.
KEEP_ISLANDS_AWAKE = Repeat("keep_awake", Each("pairs", "propagate_keep_awake", contended=True))

BOUND_PATCHES = Each("deformables", "order_grains"), Each("patches", "bound_patch"), Each("deformables", "fit_patches")

# For a solver that supports deformables. See kernels/deformables/proxies.cuh for the stages that it defines itself.
PREPARE_DEFORMABLES = When(
    "has_deformables",
    Each("particles", "prepare_particles"),
    Each("deformables", "damp_deformable"),
    Each("deforming_worlds", "prepare_proxies"),
)
MICROSTEPS = (
    Each("deforming_worlds", "begin_microsteps"),
    Repeat(
        "microstep",
        Each("elements", "strain_elements"),
        Each("deforming_worlds", "plan_microstep"),
        Each("particles", "accelerate_particles"),
        When(
            "has_stale_contacts",
            Each("deforming_worlds", "retire_contacts"),
            Each("particles", "place_particles"),
            *BOUND_PATCHES,
            Each("patches", "find_particle_contacts"),
        ),
        Each("deforming_worlds", "solve_particle_contacts"),
        Each("particles", "move_particles"),
    ),
    Each("deforming_worlds", "end_microsteps"),
)
CHECK_DEFORMABLES = Each("deforming_worlds", "check_deformables")  # before anything is committed

FINISH = Kernel(
    "finish",
    When("may_touch", Each("shapes", "link_contacts")),
    Each("animated_bodies", "advance_clock"),
    Each("bodies_with_forces", "clear_applied_forces"),
    Each("mechanisms", "finish_mechanism"),
    Each("delayed_robots", "record_commands"),
    When("has_deformables", Each("particles", "commit_particles"), Each("bodies", "commit_proxy")),
)

COMMIT_SHARED = Kernel(
    "commit_shared", Each("bodies", "commit_shared_bodies"), Each("animated_bodies", "advance_clock")
)

RESET = Kernel(
    "reset",
    Each("bodies", "reset_bodies"),
    Each("robots", "reset_dofs"),
    Each("mechanisms", "reset_mechanism"),
    Each("delayed_robots", "reset_commands"),
    Each("lane_slots", "pose_reset_robots"),
    Each("joints", "reset_joint"),
    When("has_deformables", Each("particles", "reset_particles"), Each("deforming_worlds", "reset_coupling")),
    Each("shapes", "clear_contacts"),
    Each("worlds", "clear_flags"),
)

START = Kernel(
    "start",
    Each("shapes", "size_shapes"),
    Each("bodies", "publish_bodies"),
    Each("robots", "publish_dofs"),
    Each("lane_slots", "pose_all_robots"),
    Each("mechanisms", "start_mechanism"),
    Each("particles", "publish_particles"),
)

# Many simulations never run these, so a GPU compiles each on first use.
ON_DEMAND = (
    Kernel("measure", Each("lane_slots", "measure_robots")),
    Kernel("sense", Each("mechanisms", "read_sensors")),
    Kernel(
        "locate",
        Each("shapes", "locate_shapes"),
        When("has_deformables", Each("particles", "locate_particles"), *BOUND_PATCHES),
        Each("deformables", "locate_deformable"),
        *FIT_TREES,
    ),
    # Requests. Each is one stage over the whole scene, which is spread over all threads whatever the tiles.
    Kernel("cast_rays", Each("rays", "cast_rays")),
    *(
        Kernel(name, Each("motion_queries", name), resident_blocks=1)
        for name in ("place_tool", "solve_inverse", "check_clearance", "plan_path")
    ),
    Kernel("trace_tendons", Each("traced_mechanisms", "trace_tendons")),
    Kernel("place_pieces", Each("pieces", "place_piece")),
    Kernel("render", Each("pixels", "render_pixels"), resident_blocks=1),
    Kernel("probe", Each("probed_worlds", "probe_world"), resident_blocks=1),
    Kernel("sum_forces", Each("all_worlds", "sum_contact_forces")),
    Kernel("list_points", Each("all_worlds", "list_contact_points")),
)

_ROBOT_RANGES = "robots", "robots_with_watched_roots", "robots_with_watched_dofs", "lane_slots", "watched_lane_slots"
_MECHANISM_RANGES = "mechanisms", "watched_mechanisms", "adhering_worlds"
_DEFORMABLE_RANGES = "deformables", "watched_deformables", "deforming_worlds", "particles", "watched_particles"
_KERNELS = kernels_of(programs_with((), ()).values())

SHARED = Library(
    "shared",
    Path(__file__).with_suffix(".cuh"),
    FIELDS,
    _KERNELS,
    loops_of((*_KERNELS, KEEP_ISLANDS_AWAKE, *MICROSTEPS)),
    {"nodes": Contents.FREE_BODIES, "joints": Contents.JOINTS, "has_joints": Contents.JOINTS}
    | dict.fromkeys((*_ROBOT_RANGES, "robots_with_watched_delays", "delayed_robots"), Contents.ROBOTS)
    | dict.fromkeys(_MECHANISM_RANGES, Contents.MECHANISMS)
    | dict.fromkeys((*_DEFORMABLE_RANGES, "has_deformables"), Contents.DEFORMABLES)
    | _PRIMITIVE_PAIRS
    | _GENERAL_PAIRS
    | {"field_pairs": Contents.DYNAMIC_MESHES},
)
