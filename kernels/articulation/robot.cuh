// A batch of robots of one design, as the solver keeps them through a step. Each lane is a robot.
//
// A robot is a tree of frames, one for each axis, parents first. All vectors are along the world's axes, so going from
// frame to frame needs no turning. Each frame's twists and wrenches are about its own origin: about a common one,
// float32 would lose a fingertip's inertia beside its mass times its distance squared.
#pragma once
#include "core/bodies.cuh"
#include "core/spatial.cuh"

// What a frame's link brings.
struct FrameLink {
  Column<Int> flags;
  Column<Int> touched;  // a bit for each colour that it has a row in; all of them if it has a joint
  Column<Real> mass;
  Column<Vec3> local_center, moments;
  Column<Quat> principal_axes;
  Column<Real> linear_drag, angular_drag;  // the share of its momentum that a substep takes
  Column<Spatial> push;                    // of gravity and the written forces, in a substep
  Column<Vec3> first_center, center;       // from the base's origin: at the start of the step, and now
  Column<Vec3> arm;                        // from the frame's origin to the centre of mass
  Column<Sym3> inertia;
  // Impulses about the centre of mass. In this substep:
  Column<Spatial> applied;   // the push and the drag
  Column<Spatial> coasting;  // those, less what the link needs to follow its joints at their present speeds
  Column<Spatial> contacts;  // and joints outside the tree; repeated in the next substep, as a warm start
  Column<Spatial> received;  // `applied` and `contacts`, in the whole step
};

struct Held {
  enum : int { NO, SLOWEST, FASTEST, STILL };
};

// What a frame's degree of freedom brings. See articulation/active_set.cuh. Efforts are impulses in a substep.
struct FrameDof {
  Column<Real> speed, folded_drag;
  Column<Real> folded;  // what that drag has given so far: the drive, or all that holds the joint
  Column<Real> folded_share;
  Column<Int> held;
  Column<Real> saturation, slip;  // signs: of a drive at its limit, else 0; and of the speed that friction opposes
  Column<Real> slowest, fastest, grip, rub, most_drive;
  Column<Real> passive_impulse, passive_drag, drive_impulse, drive_drag, drive_scale, drive_sum;
  Column<Real> position, residual, start_speed, ahead;  // see find_swerves
  Column<Real> position_target, velocity_target, actuation;
  Column<DofLanes> law;
  Column<Int> as_ball;  // these two: see articulation/gimbals.cuh
  Column<Real> behind;  // of the first hinge, how far it has just turned; of the second, its angle before that
};

struct Frame {
  // Where it is now, from the base's origin.
  Column<Vec3> origin;
  Column<Quat> rotation;
  // As it was at the start of the substep.
  Column<Vec3> offset, direction;  // the offset is from its parent's origin
  Column<Spatial> twist;
  Column<Vec3> spin;  // see find_swerves; free for other use after that
  // See articulation/aba.cuh.
  Column<Spatial> reaction, pending, change;
  Column<Real> inverse_inertia, kick, shove;
  Column<Sym6> matrix;
  Column<Int> colors;  // its subtree's `touched`
  FrameDof dof;
  FrameLink link;
};

// See articulation/moving_base.cuh.
struct Carriage {
  Column<Spatial> mean, change;  // the twist of the kinematic body's centre of mass, and its rate
  Column<Vec3> arm;              // from there to the base's origin, at the start of the step
  Column<Spatial> acceleration;  // of that origin, in this substep
};

struct RobotHead {
  Column<Int> robot, root, world, mount, substeps;
  Column<Int> kicked;  // see solvers/soft_step/robots/impulses.cuh
  Column<Spatial> base_impulse;
  Column<Int> cursor;    // see solvers/soft_step/robots/chains.cuh
  Column<Int> factored;  // already, for the first substep
  Column<Int> limited;   // whether a drive could saturate
  Column<Int> holds;     // whether a joint starts the substep held
  Column<Real> h, max_linear_speed, max_angular_speed;
  Column<Vec3> pivot;        // the base's origin in its prim frame: its centre of mass if it floats
  Column<Vec3> shift;        // of that origin, since the start of the step
  Column<Spatial> momentum;  // what it should be, about the robot's centre of mass
  Column<Int> audited;       // see articulation/energy_check.cuh; after the step, whether it overspent
  Column<Real> budget;
  Column<Real> tension_rate, gimbal_rate;  // of substeps, as its last one found them
  Column<Vec3> spin_ahead;
  Column<Spatial> start_twist;  // of the base, in this substep
  Column<BodyStateLanes> base;
  Carriage carriage;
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
  const Design& design;
  const Axis* axes;
  int count;  // of axes
  Mask seated;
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

// `seat` is that of the first lane.
DEVICE Robots robots_at(const Fields& f, const Tile& tile, int seat, bool may_skip_base = false) {
  const RobotBlock& block = f.robot_block[seat / BLOCK];
  const Design& design = f.design[block.design];
  const int place = seat % BLOCK;
  float* words = f.robot_word + uint64(tile.first_robot_word + block.first_word) * BLOCK +
                 (place - place % COLUMN_STRIDE) * block.words + place % COLUMN_STRIDE;
  RobotHead* head = reinterpret_cast<RobotHead*>(words);
  return {design,
          f.axis + design.first_axis,
          design.axis_count,
          lane_numbers() + place < block.count,
          *head,
          reinterpret_cast<Frame*>(head + 1),
          !design.floating && may_skip_base};
}

DEVICE bool has_children(const Robots& robots, int i) { return i + 1 < robots.count && robots.axes[i + 1].parent == i; }

namespace over {
DEVICE Range robots(const Fields&, const Tile& tile) { return {tile.first_robot, tile.end_robot}; }
DEVICE Range seats(const Fields&, const Tile& tile) { return {tile.first_block * BLOCK, tile.end_block * BLOCK}; }
}  // namespace over

// The twist S that an axis gives its frame at unit speed.
struct Screw {
  bool slides;
  Vec3 direction;

  DEVICE Screw(const Axis& axis, const Frame& frame)
      : slides(axis.kind == AxisKind::SLIDE), direction(frame.direction.get()) {}
  DEVICE Real effort(const Spatial& wrench) const {
    return slides ? dot(direction, wrench.linear) : dot(direction, wrench.angular);
  }
  DEVICE Spatial moved(const Spatial& twist, Real speed) const {
    return slides ? Spatial{twist.linear + speed * direction, twist.angular}
                  : Spatial{twist.linear, twist.angular + speed * direction};
  }
};
