// The working storage of a batch of robots of one topology, in joint coordinates. Each SIMD lane is a robot.
//
// A robot is a tree of frames, one for each axis, parents first. All vectors are along the world's axes, so going from
// frame to frame needs no rotation. Each frame's twists and wrenches are about its own origin: about a common one,
// float32 would lose a fingertip's inertia beside its mass times its distance squared.
#pragma once
#include "core/bodies.cuh"
#include "core/spatial.cuh"

// The link that a frame carries.
struct FrameLink {
  Column<Int> flags;
  Column<Int> touched;  // a bit for each colour that it has a row in; all of them if it has a joint
  Column<Real> mass;
  Column<Vec3> local_center, moments;
  Column<Quat> principal_axes;
  Column<Real> linear_damping, angular_damping;  // the share of its momentum that a substep takes
  Column<Spatial> push;                          // of gravity and the written forces, in a substep
  Column<Vec3> first_center, center;             // from the base's origin: at the start of the step, and now
  Column<Vec3> arm;                              // from the frame's origin to the centre of mass
  Column<Sym3> inertia;
  // Impulses about the centre of mass. In this substep:
  Column<Spatial> applied;   // `push` and the damping
  Column<Spatial> coasting;  // `applied`, less the bias forces at the present speeds
  Column<Spatial> contacts;  // and joints outside the tree; repeated in the next substep, as a warm start
  Column<Spatial> received;  // `applied` and `contacts`, in the whole step
};

// Else a mechanism sees to them, or they are hard.
DEVICE bool has_own_soft_limits(const Axis& axis) { return axis.inverse_weight > 0.0f; }

struct Active {
  enum : int { NO, LOWER, UPPER, STILL };
};

// A frame's degree of freedom. See articulation/active_set.cuh. Efforts are impulses in a substep.
struct FrameDof {
  Column<Real> speed, folded_damping;
  Column<Real> folded;  // what the folded damping has given so far: the drive's or the active constraint's impulse
  Column<Real> folded_share;
  Column<Int> active;
  Column<Real> saturation, slip;  // signs: of a drive at its limit, else 0; and of the speed that friction opposes
  Column<Real> min_speed, max_speed, static_friction, dynamic_friction, most_drive;
  Column<Real> passive_impulse, passive_damping, drive_impulse, drive_damping, drive_scale, drive_sum;
  Column<Real> position, residual, start_speed, ahead;  // see compute_bias_accelerations
  Column<Real> position_target, velocity_target, actuation;
  Column<Real> motor_impulse;  // from actuators, beside `actuation` and the drive; kept only for a motor curve
  Column<DofLanes> properties;
  Column<Real> limit_side, limit_speed, limit_damping, pressing;  // see soft_limits.cuh; the last is a damping or 0
  Column<Int> as_ball;                                            // these two: see articulation/gimbals.cuh
  Column<Real> behind;  // of the first hinge, how far it has just turned; of the second, its angle before that
};

struct Frame {
  // Where it is now, from the base's origin.
  Column<Vec3> origin;
  Column<Quat> rotation;
  // As it was at the start of the substep.
  Column<Vec3> offset, direction;  // the offset is from its parent's origin
  Column<Spatial> twist;
  Column<Vec3> spin;  // see compute_bias_accelerations; free for other use after that
  // See articulation/aba.cuh.
  Column<Spatial> reaction, pending, change;
  Column<Real> inverse_inertia, joint_impulse, folded_impulse;
  Column<Sym6> matrix;
  Column<Int> colors;  // its subtree's `touched`
  FrameDof dof;
  FrameLink link;
};

// See articulation/moving_base.cuh.
struct BaseMotion {
  Column<Spatial> mean, change;  // the twist of the kinematic body's centre of mass, and its rate
  Column<Vec3> arm;              // from there to the base's origin, at the start of the step
  Column<Spatial> acceleration;  // of that origin, in this substep
};

struct RobotHead {
  Column<Int> robot, root, world, mount, substeps;
  Column<Int> has_impulses;  // they have yet to be propagated to the joints' speeds
  Column<Spatial> base_impulse;
  Column<Int> cursor;      // the axis at which a long chain's pending impulse is
  Column<Int> factored;    // already, for the first substep
  Column<Int> limited;     // whether a drive could saturate
  Column<Int> coupling;    // what its mechanism's rows and its active set have to tell each other
  Column<Int> has_active;  // whether the substep starts with an active constraint
  Column<Real> h, max_linear_speed, max_angular_speed;
  Column<Vec3> pivot;         // the base's origin in its prim frame: its centre of mass if it floats
  Column<Vec3> shift;         // of that origin, since the start of the step
  Column<Spatial> momentum;   // what it should be, about the robot's centre of mass
  Column<Int> checks_energy;  // see articulation/energy_check.cuh; after the step, whether it was slowed
  Column<Real> allowed_energy;
  Column<Real> tension_rate, gimbal_rate;  // the substep rates that its last substep asks for
  Column<Vec3> spin_ahead;
  Column<Spatial> start_twist;  // of the base, in this substep
  Column<BodyStateLanes> base;
  BaseMotion base_motion;
};

struct MimicRow {
  Column<Real> mass, target;
  Column<Spatial> base_response;
  // One Column follows for each axis: the response of its speed.
  DEVICE Column<Real>& response(int axis) { return reinterpret_cast<Column<Real>*>(this + 1)[axis]; }
};

static_assert(sizeof(RobotHead) <= ROBOT_WORDS * sizeof(Column<Real>), "the field table gives a robot too few words");
static_assert(sizeof(Frame) <= AXIS_WORDS * sizeof(Column<Real>), "the field table gives an axis too few words");
static_assert(sizeof(MimicRow) <= MIMIC_WORDS * sizeof(Column<Real>), "the field table gives a mimic too few words");

struct Robots {
  const Topology& topology;
  const Axis* axes;
  int count;  // of axes
  Mask occupied;
  RobotHead& head;
  Frame* frames;
  bool skips_base;  // it is fixed, and in this step nothing touches it or asks what it carries

  DEVICE bool has_link(int axis) const { return axes[axis].link >= 0 && (axis || !skips_base); }
  DEVICE MimicRow& mimic(int index) const {
    return *reinterpret_cast<MimicRow*>(reinterpret_cast<Column<Real>*>(frames + count) +
                                        index * (MIMIC_WORDS + count));
  }
  DEVICE Int body(int axis) const { return head.root.get() + axes[axis].body; }
  DEVICE Int dof_slot(const Fields& f, int axis) const {
    return head.robot.get() * f.scene->dof_slots + axes[axis].dof;
  }
  DEVICE Mask touched() const { return frames[0].colors.get() != 0; }
  // Where the base keeps its state.
  DEVICE BodyState* bases(const Fields& f) const { return axes[0].link < 0 ? f.kinematic_start : f.state; }
};

// `slot` is the lane slot of the batch's first robot.
DEVICE Robots robots_at(const Fields& f, const Tile& tile, int slot, bool may_skip_base = false) {
  const RobotBlock& block = f.robot_block[slot / BLOCK];
  const Topology& topology = f.topology[block.topology];
  const int place = slot % BLOCK;
  float* words = f.robot_word + uint64(tile.first_robot_word + block.first_word) * BLOCK +
                 (place - place % COLUMN_STRIDE) * block.words + place % COLUMN_STRIDE;
  RobotHead* head = reinterpret_cast<RobotHead*>(words);
  return {topology,
          f.axis + topology.first_axis,
          topology.axis_count,
          lane_numbers() + place < block.count,
          *head,
          reinterpret_cast<Frame*>(head + 1),
          !topology.floating && may_skip_base};
}

DEVICE bool has_children(const Robots& robots, int i) { return i + 1 < robots.count && robots.axes[i + 1].parent == i; }

namespace over {
DEVICE Range robots(const Fields&, const Tile& tile) { return {tile.first_robot, tile.end_robot}; }
DEVICE Range lane_slots(const Fields&, const Tile& tile) { return {tile.first_block * BLOCK, tile.end_block * BLOCK}; }
}  // namespace over

// The twist S that an axis gives its frame at unit speed.
struct MotionSubspace {
  bool slides;
  Vec3 direction;

  DEVICE MotionSubspace(const Axis& axis, const Frame& frame)
      : slides(axis.kind == AxisKind::SLIDE), direction(frame.direction.get()) {}
  DEVICE Real effort(const Spatial& wrench) const {
    return slides ? dot(direction, wrench.linear) : dot(direction, wrench.angular);
  }
  DEVICE Spatial moved(const Spatial& twist, Real speed) const {
    return slides ? Spatial{twist.linear + speed * direction, twist.angular}
                  : Spatial{twist.linear, twist.angular + speed * direction};
  }
};
