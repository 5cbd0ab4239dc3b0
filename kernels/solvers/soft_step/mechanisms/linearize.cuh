// A mechanism's start of a substep: it measures its lengths, applies its explicit forces, and lists the rows that are
// to be solved, each warm-started with its last impulse.
#pragma once
#include "mechanisms/actuators.cuh"
#include "mechanisms/fluid.cuh"
#include "mechanisms/lengths.cuh"
#include "mechanisms/rows.cuh"
#include "solvers/soft_step/mechanisms/drift.cuh"

// Of a row that acts. Most do not, and for speed leave this untouched.
struct RowStep {
  RowLaw law;
  int next;  // that acts, or -1
  float impulse;
  float given, speed, inverse_mass;  // the impulse that the bodies have had, and their speed and response
  float free_inverse_mass;           // if no joint were held
  float change, direction;           // of the last sweep, and of the search
};

struct ActuatorStep {
  float activation, input;
  ActuatorForce along;  // its length, with its gear
};

DEVICE RowStep& row_step(const Mechanism& m, int row) {
  return scratch_at<RowStep, ROW_STEP_WIDTH>(m.f.row_step, m.own.first_row_slot)[row];
}
DEVICE float* row_impulses(const Mechanism& m) { return m.f.row_impulse + m.own.first_row_slot; }
DEVICE ActuatorStep& actuator_step(const Mechanism& m, int actuator) {
  return scratch_at<ActuatorStep, ACTUATOR_STEP_WIDTH>(m.f.actuator_step, m.own.first_actuator)[actuator];
}

namespace over {
DEVICE Range active_mechanisms(const Fields& f, const Tile& tile) {
  return solver_counts(f, tile).mechanisms ? mechanisms(f, tile) : Range{0, 0};
}
}  // namespace over

STAGE void request_substeps_for_mechanism(const Fields& f, const Tile& tile, int index) {
  const MechanismSpan& own = f.mechanism[index];
  if (!f.mechanism_is_active[index] || !f.world_step[own.world].active) return;
  solver_counts(f, tile).mechanisms = 1;
  request_substeps(f, tile, own.world,
                   clamp(f.mechanism_type[own.type].substep_rate, ROBOT_SUBSTEP_RATE, MAX_SUBSTEP_RATE));
}

DEVICE void copy_scaled(const float* from, float* to, int count, float scale) {
  for (int i = 0; i < count; ++i) to[i] = scale * from[i] + 0.0f;
}

STAGE void prepare_mechanism(const Fields& f, const Tile& tile, int index) {
  const Mechanism m(f, index);
  const WorldStep& world = f.world_step[m.own.world];
  MechanismStep& step = step_of(f, index) = {0, 0.0f, 0, -1, 0};
  if (!f.mechanism_is_active[index] || !world.active) return;
  step.substeps = world.substeps, step.h = tile.launch.dt / float(world.substeps);
  m.member_state(0) = m.ground();
  bool is_displaced = false;
  for (int i = 1; i < m.type.stepped_members; ++i) {
    step.is_touched |= find_member(m, tile, i);
    is_displaced |= (m.member_state(i).flags & (BodyFlag::DISPLACED | BodyFlag::KINEMATIC)) == BodyFlag::DISPLACED;
  }
  for (int i = 0; i < m.actuator_count(); ++i) {
    if (m.transmission(i).dynamics) actuator_step(m, i).activation = m.actuator_state(i).activation;
  }
  copy_scaled(&m.row_force(0), row_impulses(m), m.type.mechanism_row_count, is_displaced ? 0.0f : step.h);
}

// A servo's activation moves its target on from where the step began. Its range may be lopsided: see motor_curves.cuh.
DEVICE void adjust_drive(const Mechanism& m, const Tile& tile, int i, float input, Interval range, float h) {
  const Transmission& transmission = m.transmission(i);
  const RobotLane robot(m, tile, m.freedom(transmission.freedom).member);
  FrameDof& dof = robot.frame(m.freedom(transmission.freedom).axis).dof;
  const Dof drive = dof.properties.at<Dof>(robot.lane);
  if (transmission.dynamics != Dynamics::NONE) {
    const float way = servo_target(m, i, input) - servo_target(m, i, m.actuator_state(i).activation);
    robot.add(dof.drive_impulse, h * (transmission.servo == Servo::POSITION ? drive.stiffness : drive.damping) * way);
  }
  if (drive.max_force >= UNLIMITED || transmission.shares_drive) return;
  // An effort limit that was written to the drive replaces the servo's.
  if (m.f.dof[m.dof_slot(transmission.freedom)].max_force > m.actuator(i).drive[2]) range = {-INFINITE, INFINITE};
  const float lower = clamp(range.lower, -drive.max_force, drive.max_force);
  const float upper = clamp(range.upper, -drive.max_force, drive.max_force), middle = 0.5f * h * (lower + upper);
  dof.most_drive.put(robot.lane, 0.5f * h * (upper - lower));
  robot.add(dof.drive_impulse, -middle / robot(dof.drive_scale)), robot.add(dof.drive_sum, middle);
  robot.add(dof.passive_impulse, middle);
  if (uses(m.f, Feature::MOTOR_CURVES)) robot.add(dof.motor_impulse, middle);
}

DEVICE void push_row(const Mechanism& m, int i, float impulse) {
  const MechanismRow& row = m.row(i);
  push_length(m, row.length, impulse, false);
  if (row.other_length >= 0) push_length(m, row.other_length, row_step(m, i).law.other_share * impulse, false);
}

// Lists a row that acts, with its last impulse as a warm start.
DEVICE void start_row(const Mechanism& m, MechanismStep& step, int i, const RowLaw& law) {
  RowStep& own = row_step(m, i);
  own.law = law, own.next = step.first_row, step.first_row = i;
  push_row(m, i, row_impulses(m)[i] = own.given = clamp(row_impulses(m)[i], law.lower, law.upper));
}

DEVICE bool shares_range(const Length& length) {
  return length.most_force < UNLIMITED || length.least_force > -UNLIMITED;
}

// Returns the force that it gives. One that resists motion is a row, and any other is explicit.
DEVICE float apply_actuator(const Mechanism& m, const Tile& tile, MechanismStep& step, int i, float input,
                            const ActuatorForce& along, Interval range) {
  const Transmission& transmission = m.transmission(i);
  const LengthState& length = m.length_state(transmission.length);
  const float h = step.h, force = clamp(along.force, range.lower, range.upper) + (along.force - along.force);
  if (transmission.servo) {
    adjust_drive(m, tile, i, input, range, h);
    // Against another actuator, a servo may exceed the joint's range, which is its drive's limit.
    const float most = m.actuator(i).drive[2], beyond = force - clamp(force, -most, most);
    if (beyond != 0.0f && m.f.dof[m.dof_slot(transmission.freedom)].max_force == most)
      push_length(m, transmission.length, h * beyond, true);
  } else if (along.stiffness + along.damping > 0.0f && range.lower < range.upper && is_finite(force) &&
             !length.is_disabled) {
    start_row(m, step, transmission.row,
              {h * (along.force + along.damping * length.speed), h * along.damping, h * range.lower, h * range.upper,
               h * h * along.stiffness, 0.0f, 0});
  } else {
    row_impulses(m)[transmission.row] = 0.0f;
    if (!length.is_disabled) push_length(m, transmission.length, h * force, true);
  }
  return force;
}

DEVICE void linearize_actuators(const Mechanism& m, const Tile& tile, MechanismStep& step) {
  bool any_share = false;
  for (int i = 0; i < m.actuator_count(); ++i) {
    const Transmission& transmission = m.transmission(i);
    const Actuator& actuator = m.actuator(i);
    const bool shares = shares_range(m.length(transmission.length));
    if (transmission.servo && !transmission.dynamics && !shares && actuator.force_range[0] == -actuator.force_range[1])
      continue;  // its drive is all there is to it
    LengthState& length = m.length_state(transmission.length);
    float input = control_of(m, i);
    if (transmission.dynamics != Dynamics::NONE) {
      const float before = actuator_step(m, i).activation;
      const float after = actuator_step(m, i).activation =
          next_activation(actuator, transmission.dynamics, before, input, step.h);
      input = transmission.acts_early ? after : before + (input - input);
    }
    ActuatorForce along{transmission.servo && shares ? servo_force(m, i) : 0.0f, 0.0f, 0.0f};
    if (!transmission.servo) {
      const ActuatorForce own = actuator_force(m, i, input, length.value, length.speed);
      along = {actuator.gear * own.force, square(actuator.gear) * own.stiffness, square(actuator.gear) * own.damping};
    }
    const Interval range = geared_range(actuator);
    if (shares) {
      actuator_step(m, i).input = input, actuator_step(m, i).along = along, any_share = true;
      length.actuation += clamp(along.force, range.lower, range.upper);
    } else {
      apply_actuator(m, tile, step, i, input, along, range);
    }
  }
  // Where all actuators of a length share a range, each gets what the others leave of it.
  for (int i = 0; any_share && i < m.actuator_count(); ++i) {
    const Length& shared = m.length(m.transmission(i).length);
    if (!shares_range(shared)) continue;
    float& sum = m.length_state(m.transmission(i).length).actuation;
    const ActuatorStep& wanted = actuator_step(m, i);
    const Interval own = geared_range(m.actuator(i));
    const float others = sum - clamp(wanted.along.force, own.lower, own.upper);
    const float least = shared.least_force - others, most = shared.most_force - others;
    sum = others + apply_actuator(m, tile, step, i, wanted.input, wanted.along,
                                  {clamp(own.lower, least, most), clamp(own.upper, least, most)});
  }
}

DEVICE void bound_motors(const Mechanism& m, float h) {
  for (int i = 0; i < m.type.stepped_freedoms; ++i) {
    const Freedom& own = m.freedom(i);
    if (own.most_force >= UNLIMITED && own.least_force <= -UNLIMITED) continue;
    float& impulse = m.freedom_state(i).motor_impulse;
    impulse = clamp(impulse, h * own.least_force, h * own.most_force) + (impulse - impulse);
  }
}

// Drag is explicit. On a free body it is cut to what would stop it, since a light one in a thick fluid would overshoot.
SLOW_PATH void push_through_fluid(const Mechanism& m, int i, float h) {
  const Member& member = m.member(i);
  const MemberState& state = m.member_state(i);
  const Body& body = m.f.body[m.body(i)];
  Screw impulse{};
  if (member.density > 0.0f || member.viscosity > 0.0f)
    impulse = h * fluid_wrench(m, i, member_step(m, i).item >= 0 ? 1.0f / h : 0.0f);
  if (!has(state.flags, BodyFlag::NO_GRAVITY)) {
    const Screw lift{(-h * member.gravity_compensation * body.mass) * m.f.world[m.own.world].gravity, {}};
    impulse += lift.wrench_from(state.position + rotate(state.rotation, body.center) - state.pivot);
  }
  member_step(m, i).impulse += impulse;
}

STAGE void linearize_mechanism(const Fields& f, const Tile& tile, int index) {
  MechanismStep& step = step_of(f, index);
  if (tile.substep >= step.substeps) return;
  const Mechanism m(f, index);
  const float h = step.h;
  load_state(m, tile, float(tile.substep) * h);
  measure_lengths(m, m.type.stepped_lengths);
  for (int i = 1; i < m.type.stepped_members; ++i) {
    const Member& member = m.member(i);
    if (member.is_pushed && member.density + member.viscosity + magnitude(member.gravity_compensation) > 0.0f)
      push_through_fluid(m, i, h);
  }
  step.first_row = -1, step.is_weighed = 0;
  linearize_actuators(m, tile, step), bound_motors(m, h);
  for (int i = m.type.mechanism_row_count - 1; i >= 0; --i) {
    const MechanismRow& row = m.row(i);
    if (row.kind == RowKind::ACTUATOR) continue;
    RowLaw law = row_law(m, row, h);
    if (!law.acts() || m.length_state(row.length).is_disabled) {
      row_impulses(m)[i] = 0.0f;
      continue;
    }
    if (const float mass = drifting_mass(m, row, law.damping); mass > 0.0f)
      law.impulse -= h * mass * drift_of(m, tile, m.length(row.length));
    start_row(m, step, i, law);
  }
  deliver_impulses(m, tile);
}

STAGE void commit_mechanism(const Fields& f, const Tile&, int index) {
  const MechanismStep& step = step_of(f, index);
  const Mechanism m(f, index);
  if (!step.substeps || !f.world_step[m.own.world].active) return;
  for (int i = 0; i < m.actuator_count(); ++i) {
    if (m.transmission(i).dynamics) m.actuator_state(i).activation = actuator_step(m, i).activation + 0.0f;
  }
  copy_scaled(row_impulses(m), &m.row_force(0), m.type.mechanism_row_count, 1.0f / step.h);
}
