// Validates written masses, switches and surfaces. An impossible value is put back, and flags its world.
#pragma once
#include "state/accept_state.cuh"

constexpr int MASS_WATCHES = Watch::MASS | Watch::INERTIA | Watch::COM_POSE;
constexpr int SHAPE_WATCHES = Watch::MATERIAL | Watch::SHAPE_SIZE;
constexpr int BODY_PROPERTY_WATCHES = MASS_WATCHES | SHAPE_WATCHES | Watch::SWITCHES | Watch::SURFACE_VELOCITY;

namespace over {
DEVICE Range bodies_with_watched_properties(const Fields& f, const Tile& tile) {
  return tile.watches(BODY_PROPERTY_WATCHES) ? bodies(f, tile) : Range{0, 0};
}
}  // namespace over

struct WriteCheck {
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

DEVICE void accept_mass(const Fields& f, int index, WriteCheck& check) {
  Body& body = f.body[index];
  check.settle(f.mass[index], body.mass, f.mass[index] > TINY);

  float* inertia = f.inertia + 9 * uint64(index);
  float* accepted = f.accepted_inertia + 9 * uint64(index);
  bool reshaped = false;
  UNROLL for (int i = 0; i < 9; ++i) reshaped |= differs(inertia[i], accepted[i]);
  Pose& com = f.com_pose[index];
  const bool turned = differs(com.rotation, body.axes);
  if (!reshaped && !turned && !differs(com.position, body.center)) return;

  const float norm = length_squared(com.rotation);
  if (check.takes(turned || differs(com.position, body.center),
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
    if (check.takes(true, symmetric && is_finite(moments) && least(moments) > TINY)) {
      body.axes = axes, body.moments = moments;
      UNROLL for (int i = 0; i < 9; ++i) accepted[i] = inertia[i];
    }
  }
  com = {body.center, body.axes};
  UNROLL for (int i = 0; i < 9; ++i) inertia[i] = accepted[i];
}

DEVICE void accept_switch(byte& written, int& flags, int flag, bool possible, WriteCheck& check) {
  if (check.takes(has(flags, flag) != bool(written), possible)) flags ^= flag;
  written = has(flags, flag);
}

// Gives a shape its size, from its loaded size and the scale that was written. Hulls and meshes keep their vertices,
// which clones share, and are scaled as they are read.
DEVICE void size_shape(const Fields& f, int index) {
  Sizing& sizing = f.sizing[index];
  Shape& shape = f.shape[index];
  if (sizing.kind == ShapeKind::PLANE) return;
  Float3 factor = sizing.factor;
  for (int turn = 0; turn < sizing.axis; ++turn) factor = {factor.y, factor.z, factor.x};
  const Float3 stretch = sizing.stretch = sizing.loaded_stretch * factor;
  const bool oval = sizing.kind <= ShapeKind::CAPSULE && least(stretch) != greatest(stretch);
  shape.kind = oval ? int(ShapeKind::OVAL) : sizing.kind;
  shape.half_extents = stretch * (sizing.half_extents + splat(oval ? sizing.radius : 0.0f));
  shape.radius = oval ? 0.0f : stretch.x * sizing.radius;
  if (shape.body >= 0)
    shape.position = sizing.position + rotate(shape.rotation, (factor - splat(1.0f)) * sizing.center);
  f.surface[index].size = least(factor) * sizing.size;
}

STAGE void size_shapes(const Fields& f, const Tile&, int shape) { size_shape(f, shape); }

DEVICE void accept_surfaces(const Fields& f, int body, WriteCheck& check) {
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
    check.settle(material.static_friction, surface.static_friction, material.static_friction >= 0.0f);
    check.settle(material.dynamic_friction, surface.dynamic_friction, material.dynamic_friction >= 0.0f);
    check.settle(material.restitution, surface.restitution,
                 material.restitution >= 0.0f && material.restitution <= 1.0f);
    check.settle(f.contact_offset[slot], surface.contact_offset, f.contact_offset[slot] >= 0.0f);
    check.settle(f.rest_offset[slot], surface.rest_offset, true);
    if (Float3& factor = f.sizing[shapes.first + i].factor; differs(scale, factor)) {
      if (check.takes(true, is_finite(scale) && least(scale) > TINY)) factor = scale, check.reshaped = true;
      scale = factor;
      size_shape(f, shapes.first + i);
    }
  }
}

DEVICE void accept_surface_velocity(const Fields& f, int body, int& flags, WriteCheck& check) {
  Twist &written = f.surface_velocity[body], &accepted = f.accepted_surface_velocity[body];
  if (!differs(written.linear, accepted.linear) && !differs(written.angular, accepted.angular)) return;
  if (check.takes(true, is_finite(written.linear) && is_finite(written.angular))) accepted = written;
  written = accepted;
  const bool moves =
      length_squared(accepted.linear) + length_squared(accepted.angular) + square(f.extras[body].belt_speed) > 0.0f;
  flags = moves ? flags | BodyFlag::BELT : flags & ~BodyFlag::BELT;
}

DEVICE void accept_body_properties(const Fields& f, const Tile& tile, int body) {
  WriteCheck check;
  int flags = f.body_flags[body];
  const Body before = f.body[body];
  if (tile.watches(MASS_WATCHES)) accept_mass(f, body, check);
  if (tile.watches(Watch::SWITCHES)) {
    accept_switch(f.disable_simulation[body], flags, BodyFlag::DISABLED, !has(flags, BodyFlag::LINK), check);
    accept_switch(f.disable_gravity[body], flags, BodyFlag::NO_GRAVITY, true, check);
  }
  if (tile.watches(SHAPE_WATCHES)) accept_surfaces(f, body, check);
  if (tile.watches(Watch::SURFACE_VELOCITY)) accept_surface_velocity(f, body, flags, check);
  const Body& after = f.body[body];
  const bool displaced = check.reshaped || differs(before.center, after.center) ||
                         has(flags ^ f.body_flags[body], BodyFlag::DISABLED) ||
                         max_of(before.mass, after.mass) > SIMILAR_MASS * min_of(before.mass, after.mass);
  if (check.edited) f.body_flags[body] = flags | (displaced ? EDITS : int(BodyFlag::EDITED));
  if (check.edited && has(flags, BodyFlag::LINK)) mark_robot_edit(f, after.world);
  if (check.refused) flag_world(f, after.world, WorldStatus::BAD_INPUT);
}

// A bit for each body whose row of WIDTH words differs between two buffers. A batch's rows are one run of words, so it
// needs no gathering.
template <int WIDTH> DEVICE unsigned rows_that_differ(const void* one, const void* other, Batch bodies) {
  const float *a = static_cast<const float*>(one) + WIDTH * uint64(bodies.first),
              *b = static_cast<const float*>(other) + WIDTH * uint64(bodies.first);
  const int end = WIDTH * (lane(bodies.index, LANES - 1) + 1 - bodies.first);
  unsigned rows = 0;
  for (int word = 0; word < end; word += LANES) {
    for_each_lane(!(load_lanes(a + word) == load_lanes(b + word)), [&](int i) { rows |= 1u << (word + i) / WIDTH; });
  }
  return rows;
}

DEVICE unsigned switches_that_differ(const Fields& f, Batch bodies) {
  unsigned rows = 0;
  for_each_lane(bodies.active, [&](int i) {
    const int body = bodies.first + i, flags = f.body_flags[body];
    if (f.disable_simulation[body] != has(flags, BodyFlag::DISABLED) ||
        f.disable_gravity[body] != has(flags, BodyFlag::NO_GRAVITY))
      rows |= 1u << i;
  });
  return rows;
}

// Slots beyond a body's shapes hold zeros.
DEVICE Mask shapes_differ(const Fields& f, const Tile& tile, Int body) {
  const SpanLanes shapes = gather(f.body_shapes, body);
  Mask found{};
  for (int i = 0; i < f.scene->shape_slots; ++i) {
    const Mask exists = shapes.count > i;
    const Int slot = body * f.scene->shape_slots + i, shape = select(exists, shapes.first + i, Int(0));
    const auto compare = [&](Vec3 written, Vec3 accepted) {
      found = found || !matches(written, select(exists, accepted, zero3()));
    };
    if (tile.watches(Watch::MATERIAL)) {
      const MaterialLanes material = gather(f.material, slot);
      const SurfaceLanes surface = gather(f.surface, shape);
      compare({material.static_friction, material.dynamic_friction, material.restitution},
              {surface.static_friction, surface.dynamic_friction, surface.restitution});
    }
    if (tile.watches(Watch::SHAPE_SIZE)) {
      const SurfaceLanes surface = gather(f.surface, shape);
      compare({gather(f.contact_offset, slot), gather(f.rest_offset, slot), 0.0f},
              {surface.contact_offset, surface.rest_offset, 0.0f});
      compare(gather(f.shape_scale, slot).position, gather(f.sizing, shape).factor);
    }
  }
  return found;
}

STAGE void accept_properties(const Fields& f, const Tile& tile, Batch bodies) {
  unsigned written = 0;
  if (tile.watches(Watch::MASS))
    written |= bits(!(load_lanes(f.mass + bodies.first) == gather(f.body, bodies.index).mass));
  if (tile.watches(Watch::INERTIA)) written |= rows_that_differ<INERTIA_WIDTH>(f.inertia, f.accepted_inertia, bodies);
  if (tile.watches(Watch::COM_POSE)) {
    const BodyLanes body = gather(f.body, bodies.index);
    written |= bits(!matches(gather(f.com_pose, bodies.index), PoseLanes{body.center, body.axes}));
  }
  if (tile.watches(Watch::SWITCHES)) written |= switches_that_differ(f, bodies);
  if (tile.watches(SHAPE_WATCHES)) written |= bits(shapes_differ(f, tile, bodies.index));
  if (tile.watches(Watch::SURFACE_VELOCITY))
    written |= rows_that_differ<sizeof(Twist) / 4>(f.surface_velocity, f.accepted_surface_velocity, bodies);
  for (written &= bits(bodies.active); written; written &= written - 1)
    accept_body_properties(f, tile, bodies.first + lowest_bit(written));
}
