"""The structs of deformables. The kernels call their nodes particles, since a node is a rigid body there."""

from .schema import record

RUN = 16  # particles and elements come in runs of this many, so that a batch of lanes is within one deformable
ELEMENT_WORDS = 12  # four particles, and a rest shape: see kernels/deformables/elements.cuh
PATCH_CONTACTS, CONTACT_WORDS = 128, 44
MEMORY_SLOTS = 4  # for each particle

# What all copies of a deformable share. Its hinges follow its other elements, from the start of a run.
DEFORMABLE_TYPE = record(
    "DeformableType",
    dimension="int",  # 0 for grains, 1 for a rope, 2 for cloth and 3 for a volume
    particle_count="int",
    first_hinge="int",
    patch_count="int",
    first_rest="int",
    first_element_run="int",
    first_patch="int",
    density="float",
    radius="float",  # from a particle to the surface
    spacing="float",  # of the surface's particles
    most_rate="float",  # of microsteps
    self_collision="int",
    has_gravity="int",
)
# `first_corner` is in `particle_corner`, where a particle's entries are RUN apart.
REST_PARTICLE = record(
    "RestParticle", position="Vec3", piece="int", first_corner="int", corner_count="int", mass="float"
)
FACET = record("Facet", particles="int[3]")  # a vertex, an edge or a face; the last particle fills what is left
# A small part of a surface, which collides as one. `first` and `count` are of its vertices, its edges and its faces.
# It is joined to each of its `neighbours` by edges, through the patch in `bridges`. -1 fills what is left.
PATCH = record("SurfacePatch", first="int[3]", count="int[3]", neighbours=f"int[{RUN}]", bridges=f"int[{RUN}]")

DEFORMABLE = record(
    "Deformable",
    type="int",
    world="int",
    shape="int",
    first_particle="int",
    first_element="int",
    first_patch="int",
    first_bound="int",
    first_attachment="int",
    first_load="int",
)
MATERIAL = record(
    "DeformableMaterial",
    youngs_modulus="float",
    poissons_ratio="float",
    bending_stiffness="float",
    deformation_damping="float",  # 1/s, of all motion that is not rigid
    linear_damping="float",
    elasticity_damping="float",  # s: viscosity over stiffness
    static_friction="float",
    dynamic_friction="float",
)
TARGET = record("KinematicTarget", position="Vec3", is_free="float")
PARTICLE = record(
    "Particle",
    position="Vec3",
    residual="Vec3",
    velocity="Vec3",
    target="Vec3",
    is_free="float",
    mean_force="Vec3",
    microstep="float",  # the last, in seconds
)
# A contact's force in the last microstep, in a hash table. The key 0 is of an empty slot.
CONTACT_MEMORY = record("ContactMemory", key="int", force="Vec3")
# What a deformable felt of one rigid shape: means over the step. `partner` is 0 in an empty slot.
LOAD = record(
    "DeformableLoad", partner="int", normal="Vec3", friction="Vec3", pressure="float", moment="Vec3", duration="float"
)
# The weighted sum of its particles stays at `point`: of a body, or else in the frame of the deformable's shape. Those
# from `own_count` on belong to the deformable `other`, and then it stays at zero.
ATTACHMENT = record(
    "Attachment",
    particles="int[5]",
    weights="float[5]",
    count="int",
    own_count="int",
    other="int",
    body="int",
    point="Vec3",
)
# A rigid body's acceleration in its last substep beside a deformable, and that one's wrench on it.
PROXY_MEMORY = record("ProxyMemory", linear="Vec3", angular="Vec3", force="Vec3", torque="Vec3")

WORLD_STEP = record(
    "DeformingWorld",
    rate="int",  # of microsteps, that its elements and speeds have asked for in this step
    h="float",  # 0 while it takes no microstep
    last_h="float",  # that its contacts' forces have acted for, but not been counted
    left="float",  # of the substep
    substep="float",
    time="float",  # since the start of the step
    age="float",  # of its contacts
    is_stale="int",  # they must be found anew
    has_contacts="int",  # they have been found in this step
    has_failed="int",
    margin="float",  # the least of its deformables'
    obstacle_speed="float",
    first_proxy="int",  # a list of nodes, which -1 ends
)
STEP = record("DeformableStep", spin="Vec3", is_inverted="int")
PARTICLE_STEP = record("ParticleStep", velocity="Vec3", inverse_mass="float", shift="Vec3", holder="int")
# The normals of its faces, axis by axis, and their bounds.
PATCH_STEP = record("PatchStep", normals=f"float[{3 * RUN}]", low="Vec3", high="Vec3", contact_count="int")
