// A mechanism's start of a substep: it measures its lengths, applies its explicit forces, and lists the rows that are
// to be solved, each warm-started with its last impulse.
#pragma once
#include "mechanisms/actuation.cuh"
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

DEVICE RowStep& row_step(const Mechanism& m, int row) {
  return scratch_at<RowStep, ROW_STEP_WIDTH>(m.f.row_step, m.own.first_row_slot)[row];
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

STAGE void prepare_mechanism(const Fields& f, const Tile& tile, int index) {
  const Mechanism m(f, index);
  const WorldStep& world = f.world_step[m.own.world];
  MechanismStep& step = step_of(f, index) = {0, 0.0f, 0, -1, 0};
  if (!f.mechanism_is_active[index] || !world.active) return;
  step.substeps = world.substeps, step.h = tile.launch.dt / float(world.substeps);
  m.member_state(0) = m.ground();
  for (int i = 1; i < m.type.stepped_members; ++i) step.is_touched |= find_member(m, tile, i);
  begin_actuation(m, step.h);
}

// A servo's range may be lopsided: see motor_curves.cuh.
DEVICE void adjust_servo(const Mechanism& m, const Tile& tile, int i, float input, Interval range, float h) {
  const Transmission& transmission = m.transmission(i);
  const RobotLane robot(m, tile, m.freedom(transmission.freedom).member);
  FrameDof& dof = robot.frame(m.freedom(transmission.freedom).axis).dof;
  const Dof drive = dof.properties.at<Dof>(robot.lane);
  if (transmission.dynamics != Dynamics::NONE) robot.add(dof.drive_impulse, servo_impulse(m, i, drive, input, h));
  if (drive.max_force >= UNLIMITED || transmission.shares_drive) return;
  range = servo_range(m, i, drive, range);
  const float middle = 0.5f * h * (range.lower + range.upper);
  dof.most_drive.put(robot.lane, 0.5f * h * (range.upper - range.lower));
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
DEVICE void list_row(const Mechanism& m, MechanismStep& step, int i, const RowLaw& law) {
  RowStep& own = row_step(m, i);
  own.law = law, own.next = step.first_row, step.first_row = i;
  push_row(m, i, row_impulses(m)[i] = own.given = clamp(row_impulses(m)[i], law.lower, law.upper));
}

struct ActuatorSink {
  const Mechanism& m;
  const Tile& tile;
  MechanismStep& step;

  DEVICE void adjust_drive(int i, float input, Interval range) const { adjust_servo(m, tile, i, input, range, step.h); }
  DEVICE void push(int length, float impulse) const { push_length(m, length, impulse, true); }
  DEVICE void start_row(int row, const RowLaw& law) const { list_row(m, step, row, law); }
};

STAGE void linearize_mechanism(const Fields& f, const Tile& tile, int index) {
  MechanismStep& step = step_of(f, index);
  if (tile.substep >= step.substeps) return;
  const Mechanism m(f, index);
  const float h = step.h;
  load_state(m, tile, float(tile.substep) * h);
  measure_lengths(m, m.type.stepped_lengths);
  for (int i = 1; i < m.type.stepped_members; ++i) {
    if (has_passive_load(m.member(i)))
      member_step(m, i).impulse += passive_impulse(m, i, member_step(m, i).item >= 0, h);
  }
  step.first_row = -1, step.is_weighed = 0;
  linearize_actuators(m, ActuatorSink{m, tile, step}, h), bound_motors(m, h);
  for (int i = m.type.mechanism_row_count - 1; i >= 0; --i) {
    const MechanismRow& row = m.row(i);
    if (row.kind == RowKind::ACTUATOR) continue;
    RowLaw law = row_law<Softening::ACCELERATION>(m, row, h);
    if (!law.acts() || m.length_state(row.length).is_disabled) {
      row_impulses(m)[i] = 0.0f;
      continue;
    }
    if (const float mass = drifting_mass(m, row, law.damping); mass > 0.0f)
      law.impulse -= h * mass * drift_of(m, tile, m.length(row.length));
    list_row(m, step, i, law);
  }
  deliver_impulses(m, tile);
}

STAGE void commit_mechanism(const Fields& f, const Tile&, int index) {
  const MechanismStep& step = step_of(f, index);
  const Mechanism m(f, index);
  if (step.substeps && f.world_step[m.own.world].active) commit_actuation(m, step.h);
}
