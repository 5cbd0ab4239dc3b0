// Takes over written masses, switches and surfaces. An impossible value is put back, and flags its world.
#pragma once
#include "stages/accept_state.cuh"
#include "stages/size_shapes.cuh"

namespace over {
DEVICE Range bodies_with_watched_properties(const Fields& f, const Tile& tile) {
  return tile.watches(Watch::MASS | Watch::SWITCHES | Watch::SURFACE) ? bodies(f, tile) : Range{0, 0};
}
}  // namespace over

struct Verdict {
  bool edited = false, refused = false, reshaped = false;

  // Whether the written value is new and can be taken.
  DEVICE bool takes(bool changed, bool possible) {
    edited |= changed && possible, refused |= changed && !possible;
    return changed && possible;
  }
  DEVICE void settle(float& written, float& accepted, bool possible) {
    if (!differs(written, accepted)) return;
    if (takes(true, possible && is_finite(written))) accepted = written;
    written = accepted;
  }
};

// Jacobi's method: turn the axes about one of themselves at a time, until the tensor is diagonal in them.
DEVICE void diagonalize(const Sym3T<float>& tensor, QuatT<float>& axes, Float3& moments) {
  constexpr int TURNS = 18;
  axes = {{0.0f, 0.0f, 0.0f}, 1.0f};
  Float3 pivot{1.0f, 0.0f, 0.0f};
  for (int turn = 0; turn < TURNS; ++turn, pivot = next_axis(pivot)) {
    const Float3 u = rotate(axes, next_axis(pivot)), v = rotate(axes, next_axis(next_axis(pivot)));
    const float uu = dot(u, tensor * u), vv = dot(v, tensor * v), uv = dot(u, tensor * v);
    if (uu + vv + uv == uu + vv) continue;
    const float cotangent = (uu - vv) / (2.0f * uv);  // of twice the angle
    const float tangent = sign_of(cotangent) / (magnitude(cotangent) + root(1.0f + cotangent * cotangent));
    axes = normalized(axes * QuatT<float>{(tangent / (1.0f + root(1.0f + tangent * tangent))) * pivot, 1.0f});
  }
  const BasisT<float> b = basis_of(axes);
  moments = {dot(b.x, tensor * b.x), dot(b.y, tensor * b.y), dot(b.z, tensor * b.z)};
}

DEVICE void accept_mass(const Fields& f, int index, Verdict& verdict) {
  Body& body = f.body[index];
  verdict.settle(f.mass[index], body.mass, f.mass[index] > TINY);

  float* inertia = f.inertia + 9 * uint64(index);
  float* accepted = f.accepted_inertia + 9 * uint64(index);
  bool reshaped = false;
  UNROLL for (int i = 0; i < 9; ++i) reshaped |= differs(inertia[i], accepted[i]);
  Pose& com = f.com_pose[index];
  const bool turned = differs(com.rotation, body.axes);
  if (!reshaped && !turned && !differs(com.position, body.center)) return;

  const float norm = length_squared(com.rotation);
  if (verdict.takes(turned || differs(com.position, body.center),
                    is_finite(com.position) && is_finite(norm) && norm > TINY)) {
    body.center = com.position;
    if (turned) {
      body.axes = as_unit(com.rotation);
      const Sym3T<float> m = from_principal(basis_of(body.axes), body.moments);
      const float rows[9] = {m.xx, m.xy, m.xz, m.xy, m.yy, m.yz, m.xz, m.yz, m.zz};
      UNROLL for (int i = 0; i < 9; ++i) accepted[i] = rows[i];
    }
  }
  if (reshaped) {
    QuatT<float> axes;
    Float3 moments;
    diagonalize({inertia[0], inertia[4], inertia[8], inertia[1], inertia[2], inertia[5]}, axes, moments);
    const float asymmetry =
        magnitude(inertia[1] - inertia[3]) + magnitude(inertia[2] - inertia[6]) + magnitude(inertia[5] - inertia[7]);
    const bool symmetric = asymmetry <= ASYMMETRY * (inertia[0] + inertia[4] + inertia[8]);
    if (verdict.takes(true, symmetric && is_finite(moments) && least(moments) > TINY)) {
      body.axes = axes, body.moments = moments;
      UNROLL for (int i = 0; i < 9; ++i) accepted[i] = inertia[i];
    }
  }
  com = {body.center, body.axes};
  UNROLL for (int i = 0; i < 9; ++i) inertia[i] = accepted[i];
}

DEVICE void accept_switch(byte& written, int& flags, int flag, bool possible, Verdict& verdict) {
  if (verdict.takes(has(flags, flag) != bool(written), possible)) flags ^= flag;
  written = has(flags, flag);
}

DEVICE void accept_surfaces(const Fields& f, int body, Verdict& verdict) {
  const Span shapes = f.body_shapes[body];
  for (int i = 0; i < f.scene->shape_slots; ++i) {
    const uint64 slot = uint64(body) * f.scene->shape_slots + i;
    Material& material = f.material[slot];
    Float3& scale = f.shape_scale[slot].position;
    if (i >= shapes.count) {
      material = {0.0f, 0.0f, 0.0f}, f.contact_offset[slot] = f.rest_offset[slot] = 0.0f;
      scale = splat(0.0f);
      continue;
    }
    Surface& surface = f.surface[shapes.first + i];
    verdict.settle(material.static_friction, surface.static_friction, material.static_friction >= 0.0f);
    verdict.settle(material.dynamic_friction, surface.dynamic_friction, material.dynamic_friction >= 0.0f);
    verdict.settle(material.restitution, surface.restitution,
                   material.restitution >= 0.0f && material.restitution <= 1.0f);
    verdict.settle(f.contact_offset[slot], surface.contact_offset, f.contact_offset[slot] >= 0.0f);
    verdict.settle(f.rest_offset[slot], surface.rest_offset, true);
    if (Float3& factor = f.sizing[shapes.first + i].factor; differs(scale, factor)) {
      if (verdict.takes(true, is_finite(scale) && least(scale) > TINY)) factor = scale, verdict.reshaped = true;
      scale = factor;
      size_shape(f, shapes.first + i);
    }
  }
}

DEVICE void accept_surface_velocity(const Fields& f, int body, int& flags, Verdict& verdict) {
  Twist &written = f.surface_velocity[body], &accepted = f.accepted_surface_velocity[body];
  if (!differs(written.linear, accepted.linear) && !differs(written.angular, accepted.angular)) return;
  if (verdict.takes(true, is_finite(written.linear) && is_finite(written.angular))) accepted = written;
  written = accepted;
  const bool moves =
      length_squared(accepted.linear) + length_squared(accepted.angular) + square(f.extras[body].belt_speed) > 0.0f;
  flags = moves ? flags | BodyFlag::BELT : flags & ~BodyFlag::BELT;
}

STAGE void accept_properties(const Fields& f, const Tile& tile, int body) {
  Verdict verdict;
  int flags = f.body_flags[body];
  const Body before = f.body[body];
  if (tile.watches(Watch::MASS)) accept_mass(f, body, verdict);
  if (tile.watches(Watch::SWITCHES)) {
    accept_switch(f.disable_simulation[body], flags, BodyFlag::DISABLED, !has(flags, BodyFlag::LINK), verdict);
    accept_switch(f.disable_gravity[body], flags, BodyFlag::NO_GRAVITY, true, verdict);
  }
  if (tile.watches(Watch::SURFACE)) accept_surfaces(f, body, verdict);
  if (tile.watches(Watch::SURFACE)) accept_surface_velocity(f, body, flags, verdict);
  const Body& after = f.body[body];
  const bool displaced = verdict.reshaped || differs(before.center, after.center) ||
                         has(flags ^ f.body_flags[body], BodyFlag::DISABLED) ||
                         max_of(before.mass, after.mass) > SIMILAR_MASS * min_of(before.mass, after.mass);
  if (verdict.edited) f.body_flags[body] = flags | (displaced ? EDITS : int(BodyFlag::EDITED));
  if (verdict.refused) flag_world(f, f.body[body].world, WorldStatus::BAD_INPUT);
}
