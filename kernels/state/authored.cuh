// What a stage authors for bodies: constant forces, and kinematic animation, interpolated linearly and by slerp.
#pragma once
#include "core/bodies.cuh"

namespace over {
DEVICE Range forced_bodies(const Fields& f, const Tile& tile) {
  return uses(f, Feature::FORCES) ? bodies(f, tile) : Range{0, 0};
}
DEVICE Range animated_bodies(const Fields& f, const Tile& tile) {
  return uses(f, Feature::ANIMATION) ? bodies(f, tile) : Range{0, 0};
}
}  // namespace over

STAGE void sum_authored_forces(const Fields& f, const Tile&, int index) {
  const BodyExtras& extras = f.extras[index];
  if (!extras.force_count) return void(f.authored_load[index] = {});  // adhesion may have added to it
  const Body& body = f.body[index];
  const QuatT<float> rotation = f.state[index].rotation;
  const Sym3T<float> inertia = from_principal(basis_of(rotation * body.axes), body.moments);
  Wrench sum{};
  for (int i = 0; i < extras.force_count; ++i) {
    const AuthoredForce& authored = f.authored_force[extras.first_force + i];
    Float3 force = authored.force, torque = authored.torque;
    if (!authored.in_world_frame) force = rotate(rotation, force), torque = rotate(rotation, torque);
    if (authored.is_acceleration) force = body.mass * force, torque = inertia * torque;
    if (!authored.at_center) torque += cross(rotate(rotation, authored.point - body.center), force);
    sum.force += force, sum.torque += torque;
  }
  f.authored_load[index] = sum;
}

// After its last sample a body is the user's to move.
DEVICE bool is_playing(const Fields& f, const Tile& tile, int body) {
  const BodyExtras& extras = f.extras[body];
  return extras.keyframe_count && takes_part(f, tile, body) &&
         f.clock[body].time < f.keyframe[extras.first_keyframe + extras.keyframe_count - 1].time;
}

STAGE void sample_animation(const Fields& f, const Tile& tile, int body) {
  if (!is_playing(f, tile, body)) return;
  const Keyframe* frames = f.keyframe + f.extras[body].first_keyframe;
  const Clock clock = f.clock[body];
  const float ahead = clock.residual + tile.launch.dt;
  int low = 0, high = f.extras[body].keyframe_count - 1;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    (frames[middle].time - clock.time <= ahead ? low : high) = middle;
  }
  const Keyframe &a = frames[low], &b = frames[high];
  const float share = clamp(((clock.time - a.time) + ahead) / max_of(b.time - a.time, TINY), 0.0f, 1.0f);
  const QuatT<float> turn =
      a.rotation * from_rotation_vector(share * rotation_vector(inverse(a.rotation) * b.rotation));
  const BodyState& loaded = f.loaded_state[body];
  const auto position =
      exact_sum(loaded.position, rotate(loaded.rotation, a.position + share * (b.position - a.position)));
  BodyState& target = f.state[body];
  target.position = position.sum, target.residual = position.error,
  target.rotation = normalized(loaded.rotation * turn);
}

STAGE void advance_clock(const Fields& f, const Tile& tile, int body) {
  if (!is_playing(f, tile, body)) return;
  const auto time = exact_sum(f.clock[body].time, f.clock[body].residual + tile.launch.dt);
  f.clock[body] = {time.sum, time.error};
}
