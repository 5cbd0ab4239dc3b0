// MJCF's sensors and the actuators' forces, worked out when one of them is read. Positions, speeds and actuators'
// forces are those of the present state. Accelerations and other forces are means over the last step.
#pragma once
#include "articulation/motor_curves.cuh"
#include "mechanisms/adhesion.cuh"
#include "mechanisms/lengths.cuh"
#include "mechanisms/rows.cuh"
#include "queries/rays.cuh"

struct SiteMotion {
  Placement at;
  Screw twist;

  DEVICE SiteMotion(const Mechanism& m, int site) : at(m.placed(site)) {
    const MemberState& on = m.member_state(m.site(site).member);
    twist = on.twist.twist_at(at.position - on.pivot);
  }
  DEVICE Float3 local(Float3 vector) const { return rotate(inverse(at.rotation), vector); }
};

// As an accelerometer feels it, so it is upwards at rest.
DEVICE Screw acceleration_of(const Mechanism& m, int site) {
  const int member = m.site(site).member;
  const MemberState& on = m.member_state(member);
  const Twist own = member ? m.f.acceleration[m.body(member)] : Twist{};
  const Float3 arm = m.placed(site).position - on.pivot, spin = on.twist.angular;
  return {own.linear + cross(own.angular, arm) + cross(spin, cross(spin, arm)) - m.f.world[m.own.world].gravity,
          own.angular};
}

// The distances between which a ray is inside a site's shape.
SLOW_PATH Interval crossing_of(const Mechanism& m, int index, Float3 origin, Float3 direction) {
  const Site& site = m.site(index);
  const Placement at = m.placed(index);
  const Float3 from = at.to_local(origin), way = rotate(inverse(at.rotation), direction);
  if (site.shape == SiteShape::PLANE) {
    const Float3 hit = magnitudes(from - (from.z / way.z) * way);
    const bool meets = way.z < 0.0f && hit.x <= site.size.x && hit.y <= site.size.y;
    return meets ? Interval{-from.z / way.z, -from.z / way.z} : Interval{INFINITE, -INFINITE};
  }
  const Rays ray{in_lanes(from), in_lanes(way)};
  const Crossing crossing = site.shape == SiteShape::BOX        ? cross_box(ray, site.size)
                            : site.shape == SiteShape::CAPSULE  ? cross_round(ray, site.size.x, site.size.y)
                            : site.shape == SiteShape::CYLINDER ? cross_turned(ray.scaled(reciprocals(site.size)), 1, 0)
                                                                : cross_round(ray.scaled(reciprocals(site.size)), 0, 1);
  const Interval found{lane(crossing.enter, 0), lane(crossing.exit, 0)};
  return found.lower <= found.upper ? found : Interval{INFINITE, -INFINITE};
}

// Along the site's Z axis, to the nearest collider or listed shape that is not of its own body. -1 if there is none.
SLOW_PATH float find_range(const Mechanism& m, const Sensor& sensor) {
  const Fields& f = m.f;
  const Placement at = m.placed(sensor.item);
  const Float3 direction = basis_of(at.rotation).z;
  const int member = m.site(sensor.item).member, body = m.body(member);
  Hits hits{UNLIMITED, zero3(), -1, -1};
  ROLLED for (int own = 0; own < 2; ++own) {
    const World& world = f.world[own ? m.own.world : f.scene->shared_world];
    const Float3 origin = (f.world[m.own.world].origin - world.origin) + (m.near() + at.position);
    cast_in_world(f, world, {in_lanes(origin), in_lanes(direction)}, lane_numbers() == 0, {true, true}, hits,
                  [&](int shape) { return f.shape[shape].body != body || body < 0; });
  }
  float nearest = lane(hits.distance, 0);
  for (int i = 0; i < sensor.listed_count; ++i) {
    const int site = m.listed(sensor.first_listed)[i];
    if (m.site(site).member == member) continue;
    const Interval inside = crossing_of(m, site, at.position, direction);
    if (inside.upper >= 0.0f) nearest = min_of(nearest, inside.lower >= 0.0f ? inside.lower : inside.upper);
  }
  return nearest < UNLIMITED ? nearest : -1.0f;
}

// Sums over a sensor's subtree, about one point.
struct Subtree {
  float mass;
  Float3 moment;
  Screw momentum;
  Screw load;  // that its joints gave it: its change of momentum, less all that came from elsewhere
};

SLOW_PATH Subtree subtree_of(const Mechanism& m, const Sensor& sensor, Float3 point) {
  const Fields& f = m.f;
  Subtree sum{};
  for (int i = 0; i < sensor.listed_count; ++i) {
    const int member = m.listed(sensor.first_listed)[i], index = m.body(member);
    const MemberState& state = m.member_state(member);
    const Body& body = f.body[index];
    const Sym3T<float> inertia = from_principal(basis_of(state.rotation * body.axes), body.moments);
    const Float3 arm = state.pivot - point, spin = state.twist.angular;
    sum.mass += body.mass, sum.moment += body.mass * arm;
    sum.momentum += Screw{body.mass * state.twist.linear, inertia * spin}.wrench_from(arm);
    if (!has(state.flags, BodyFlag::LINK) || !(f.robot_dt[m.robot(member)] > 0.0f)) continue;
    // These are means over the step, so their arms are those of its middle.
    const Twist &change = f.acceleration[index], &outside = f.link_load[index];
    const float back = -0.5f * f.robot_dt[m.robot(member)];
    const Float3 middle = spin + back * change.angular;
    sum.load += Screw{body.mass * change.linear - outside.linear,
                      inertia * change.angular + cross(middle, inertia * middle) - outside.angular}
                    .wrench_from(arm + back * (state.twist.linear - SiteMotion(m, sensor.item).twist.linear));
  }
  return sum;
}

DEVICE Float3 read_subtree(const Mechanism& m, const Sensor& sensor, const SiteMotion& site, const SiteMotion& base) {
  const Subtree sum = subtree_of(m, sensor, site.at.position);
  const Float3 center = (1.0f / max_of(sum.mass, TINY)) * sum.moment;
  if (sensor.kind == SensorKind::FORCE) return site.local(sum.load.linear);
  if (sensor.kind == SensorKind::TORQUE) return site.local(sum.load.angular);
  if (sensor.kind == SensorKind::SUBTREECOM) return base.at.to_local(site.at.position + center);
  if (sensor.kind == SensorKind::SUBTREEANGMOM) return base.local(sum.momentum.wrench_from(-center).angular);
  return base.local((1.0f / max_of(sum.mass, TINY)) * sum.momentum.linear);
}

// A reading has up to four numbers.
DEVICE Rotation as_reading(Float3 vector) { return {vector, 0.0f}; }
DEVICE Rotation as_reading(float value) { return {{value, 0.0f, 0.0f}, 0.0f}; }
DEVICE Rotation real_part_first(Rotation q) { return {{q.w, q.v.x, q.v.y}, q.v.z}; }

DEVICE Rotation read_at_site(const Mechanism& m, const Sensor& sensor) {
  const SiteMotion site(m, sensor.item), base(m, sensor.reference);
  const Float3 apart = site.at.position - base.at.position;
  const Rotation turn = inverse(base.at.rotation) * site.at.rotation;
  switch (sensor.kind) {
    case SensorKind::TOUCH:
      return {};
    case SensorKind::ACCELEROMETER:
      return as_reading(site.local(acceleration_of(m, sensor.item).linear));
    case SensorKind::VELOCIMETER:
      return as_reading(site.local(site.twist.linear));
    case SensorKind::GYRO:
      return as_reading(site.local(site.twist.angular));
    case SensorKind::MAGNETOMETER:
      return as_reading(rotate(inverse(turn), sensor.field));
    case SensorKind::RANGEFINDER:
      return as_reading(find_range(m, sensor));
    case SensorKind::FRAMEPOS:
      return as_reading(base.local(apart));
    case SensorKind::FRAMEQUAT:
      return real_part_first(turn);
    case SensorKind::FRAMEXAXIS:
      return as_reading(basis_of(turn).x);
    case SensorKind::FRAMEYAXIS:
      return as_reading(basis_of(turn).y);
    case SensorKind::FRAMEZAXIS:
      return as_reading(basis_of(turn).z);
    case SensorKind::FRAMELINVEL:
      return as_reading(base.local(site.twist.linear - base.twist.twist_at(apart).linear));
    case SensorKind::FRAMEANGVEL:
      return as_reading(base.local(site.twist.angular - base.twist.angular));
    case SensorKind::FRAMELINACC:
      return as_reading(base.local(acceleration_of(m, sensor.item).linear));
    case SensorKind::FRAMEANGACC:
      return as_reading(base.local(acceleration_of(m, sensor.item).angular));
    case SensorKind::INSIDESITE: {
      const Interval inside = crossing_of(m, sensor.reference, site.at.position, basis_of(base.at.rotation).z);
      return as_reading(float(inside.lower <= 0.0f && inside.upper >= 0.0f));
    }
    default:
      return as_reading(read_subtree(m, sensor, site, base));
  }
}

DEVICE Rotation read_ball(const Mechanism& m, const Sensor& sensor) {
  const auto part = [&](int k) { return m.freedom_state(m.term(m.length(sensor.item).first_term + k).freedom); };
  if (sensor.kind == SensorKind::BALLANGVEL) return as_reading(Float3{part(0).speed, part(1).speed, part(2).speed});
  const Quat turn = exact_turn(in_lanes(Float3{part(0).position, part(1).position, part(2).position}));
  return real_part_first({of_lane(turn.v, 0), lane(turn.w, 0)});
}

DEVICE float read_limit(const Mechanism& m, const Sensor& sensor) {
  const MechanismRow& row = m.row(sensor.item);
  const LimitGap limit = limit_gap(m, row);
  if (sensor.kind == SensorKind::LIMITFRC) return magnitude(m.row_force(sensor.item));
  if (limit.gap >= 0.0f) return 0.0f;
  return sensor.kind == SensorKind::LIMITPOS ? limit.gap : limit.side * m.length_state(row.length).speed;
}

// With that of the fixed tendons over it.
DEVICE float actuation_of_joint(const Mechanism& m, int coordinate) {
  float sum = 0.0f;
  for (int i = 0; i < m.type.stepped_lengths; ++i) {
    for (int k = 0; k < m.length(i).term_count; ++k) {
      const Term& term = m.term(m.length(i).first_term + k);
      if (term.site < 0 && term.freedom == m.term(m.length(coordinate).first_term).freedom)
        sum += term.coefficient * m.length_state(i).actuation;
    }
  }
  return clamp(sum, m.length(coordinate).least_force, m.length(coordinate).most_force);
}

// Without their gears, as in MuJoCo.
DEVICE float actuation_of_tendon(const Mechanism& m, int length) {
  float sum = 0.0f;
  for (int i = 0; i < m.actuator_count(); ++i)
    sum += m.transmission(i).length == length ? m.f.actuator_force[m.own.first_actuator + i] : 0.0f;
  return sum;
}

DEVICE Rotation read_sensor(const Mechanism& m, int index, const Sensor& sensor) {
  const auto geared = [&](float LengthState::* part) {
    return as_reading(m.actuator(sensor.item).gear * m.length_state(m.transmission(sensor.item).length).*part);
  };
  switch (sensor.kind) {
    case SensorKind::CLOCK:
      return as_reading(m.f.mechanism_clock[index].time);
    case SensorKind::LENGTH:
      return as_reading(m.length_state(sensor.item).value);
    case SensorKind::SPEED:
      return as_reading(m.length_state(sensor.item).speed);
    case SensorKind::ACTUATION:
      return as_reading(sensor.reference ? actuation_of_joint(m, sensor.item) : actuation_of_tendon(m, sensor.item));
    case SensorKind::ACTUATORPOS:
      return geared(&LengthState::value);
    case SensorKind::ACTUATORVEL:
      return geared(&LengthState::speed);
    case SensorKind::ACTUATORFRC:
      return as_reading(m.f.actuator_force[m.own.first_actuator + sensor.item]);
    case SensorKind::BALLQUAT:
    case SensorKind::BALLANGVEL:
      return read_ball(m, sensor);
    default:
      return sensor.kind < SensorKind::TOUCH ? as_reading(read_limit(m, sensor)) : read_at_site(m, sensor);
  }
}

// A contact counts if its point is in the sensor's zone, or its normal leads there on the way out of the body.
DEVICE void add_touches(const Mechanism& m, const Sensor* sensors, float* readings) {
  const Fields& f = m.f;
  for_each_contact(f, f.world[m.own.world], [&](int shape, int index) {
    const Contact& contact = f.contact[index];
    const ContactLoad load = load_of(f, index);
    const int a = f.shape[shape].body, b = f.shape[contact.partner].body;
    for (int i = 0; i < m.type.sensor_count && total_force(load) > 0.0f; ++i) {
      if (sensors[i].kind != SensorKind::TOUCH) continue;
      const int body = m.body(m.site(sensors[i].item).member);
      for (int k = 0; k < 4 && (body == a || body == b); ++k) {
        if (!(load.normal_forces[k] > 0.0f)) continue;
        const Float3 point = (center_of(f, a) - m.near()) + contact.points[k];
        if (crossing_of(m, sensors[i].item, point, body == a ? -contact.normal : contact.normal).upper >= 0.0f)
          readings[sensors[i].address] += load.normal_forces[k];
      }
    }
  });
}

// As in MuJoCo, a tendon's range of force scales its actuators' forces, and a joint's only bounds their sum.
DEVICE void find_actuator_forces(const Mechanism& m) {
  float* forces = m.f.actuator_force + m.own.first_actuator;
  for (int i = 0; i < m.actuator_count(); ++i) {
    const Transmission& transmission = m.transmission(i);
    const Actuator& actuator = m.actuator(i);
    LengthState& length = m.length_state(transmission.length);
    float force = transmission.servo ? (actuator.gear == 0.0f ? 0.0f : servo_force(m, i) / actuator.gear)
                                     : actuator_force(m, i, input_of(m, i), length.value, length.speed).force;
    if (transmission.freedom >= 0 && uses(m.f, Feature::MOTOR_CURVES) && actuator.gear != 0.0f) {
      const MotorCurve curve = m.f.dof_motor_curve[m.dof_slot(transmission.freedom)];
      const Interval range = motor_range(curve, length.speed);
      if (has_curve(curve)) force = clamp(actuator.gear * force, range.lower, range.upper) / actuator.gear;
    }
    forces[i] = within(force, actuator.force_range) + 0.0f, length.actuation += actuator.gear * forces[i];
  }
  const auto allowed = [&](int i) {
    return clamp(m.length_state(i).actuation, m.length(i).least_force, m.length(i).most_force);
  };
  for (int i = 0; i < m.actuator_count(); ++i) {
    const int length = m.transmission(i).length;
    if (const float sum = m.length_state(length).actuation; m.transmission(i).freedom < 0 && allowed(length) != sum)
      forces[i] *= sum == 0.0f ? 1.0f : allowed(length) / sum;
  }
  for (int i = 0; i < m.type.stepped_lengths; ++i) m.length_state(i).actuation = allowed(i);
}

// The launch's mode is 0 for the actuators alone.
STAGE void read_sensors(const Fields& f, const Tile& tile, int index) {
  const Mechanism m(f, index);
  m.member_state(0) = m.ground();
  for (int i = 1; i < m.type.member_count; ++i) m.member_state(i) = m.stored(i);
  for (int i = 0; i < m.type.freedom_count; ++i) {
    if (m.freedom(i).dof < 0) continue;
    const DofState& state = f.dof_state[m.dof_slot(i)];
    m.freedom_state(i) = {state.position, state.residual, state.velocity, 0.0f, 0.0f};
  }
  measure_lengths(m, m.type.length_count);
  find_actuator_forces(m);
  if (!tile.launch.mode) return;

  const Sensor* sensors = f.sensor + m.type.first_sensor;
  float* readings = f.sensor_data + m.own.first_reading;
  bool touches = false;
  for (int i = 0; i < m.type.sensor_count; ++i) {
    if (sensors[i].kind == SensorKind::NONE) continue;
    const Rotation reading = read_sensor(m, index, sensors[i]);
    const float values[4] = {reading.v.x, reading.v.y, reading.v.z, reading.w};
    for (int k = 0; k < sensors[i].size; ++k) readings[sensors[i].address + k] = values[k] + 0.0f;
    touches |= sensors[i].kind == SensorKind::TOUCH;
  }
  if (touches) add_touches(m, sensors, readings);
  for (const Sensor* sensor = sensors; sensor < sensors + m.type.sensor_count; ++sensor) {
    for (int k = sensor->address; sensor->cutoff > 0.0f && k < sensor->address + sensor->size; ++k)
      readings[k] = clamp(readings[k], -sensor->cutoff, sensor->cutoff);
  }
}
