// Puts each shape where its body is, and bounds it together with the way that it is about to go.
#pragma once
#include "core/bodies.cuh"

// Plane `side` of the bounds: the low x, y and z, then the high.
DEVICE float* bounds_plane(const Fields& f, int side) { return f.bounds + uint64(side) * f.scene->bounds_stride; }

struct Box {
  Vec3 low, high;
};

// Infinite, except towards the outside of a plane that lies along the axes.
DEVICE Box half_space_bounds(Vec3 point, Vec3 normal, Vec3 margin) {
  const auto limit = [](Real along, Real across, Real value) {
    return select(along > 0.0f && across == 0.0f, value, Real(INFINITE));
  };
  const Vec3 n = magnitudes(normal), across{n.y + n.z, n.x + n.z, n.x + n.y}, up = point + margin,
             down = margin - point;
  return {
      -Vec3{limit(-normal.x, across.x, down.x), limit(-normal.y, across.y, down.y), limit(-normal.z, across.z, down.z)},
      {limit(normal.x, across.x, up.x), limit(normal.y, across.y, up.y), limit(normal.z, across.z, up.z)}};
}

DEVICE Box swept_bounds(const PlacedLanes& placed, Mask is_plane) {
  const Basis axes = basis_of(placed.rotation);
  const Vec3 half = placed.half_extents, middle = 0.5f * placed.travel;
  const Vec3 margin = splat(placed.radius + placed.rest_offset + placed.reach) + magnitudes(middle);
  const Vec3 extent = axes.extent_of(half) + margin;
  const Box box{placed.position + (middle - extent), placed.position + (middle + extent)};
  if (!any(is_plane)) return box;
  const Box plane = half_space_bounds(placed.position + middle, placed.half_extents, margin);
  return {select(is_plane, plane.low, box.low), select(is_plane, plane.high, box.high)};
}

// Takes shapes from their bodies' frames into their worlds'.
DEVICE void attach(PlacedLanes& placed, Mask attached, Mask is_plane, const BodyStateLanes& body) {
  placed.position = select(attached, body.position + rotate(body.rotation, placed.position), placed.position);
  placed.rotation = select(attached, body.rotation * placed.rotation, placed.rotation);
  if (any(is_plane))
    placed.half_extents = select(attached && is_plane, rotate(body.rotation, placed.half_extents), placed.half_extents);
}

DEVICE void store_bounds(const Fields& f, Batch shapes, const PlacedLanes& placed, Mask is_plane, Int flags) {
  const Box box = swept_bounds(placed, is_plane);
  const Real sides[6] = {box.low.x, box.low.y, box.low.z, box.high.x, box.high.y, box.high.z};
  // Bounds that are inside out overlap nothing, not even a plane's.
  const Mask absent = has(flags, BodyFlag::DISABLED) || !(is_finite(box.low) && is_finite(box.high));
  UNROLL for (int side = 0; side < 6; ++side) {
    store_lanes(bounds_plane(f, side) + shapes.first, shapes.active,
                select(absent, Real(side < 3 ? INFINITE : -INFINITE), sides[side]));
  }
}

STAGE void place_shapes(const Fields& f, const Tile& tile, Batch shapes) {
  const ShapeLanes shape = gather(f.shape, shapes.index);
  if (uses(f, Feature::SLEEP) && !any(gather(f.world_step, shape.world).active != 0)) return;
  const SurfaceLanes surface = gather(f.surface, shapes.index);
  const Mask attached = shape.body >= 0, is_plane = shape.kind == int(ShapeKind::PLANE);
  PlacedLanes placed{shape.position,      shape.radius, shape.rotation,        shape.half_extents,
                     surface.rest_offset, zero3(),      surface.contact_offset};
  CarrierLanes carrier{shape.position, zero3(), zero3(), zero3(), zero3()};
  Int flags = 0;

  if (any(attached)) {
    const Int index = select(attached, shape.body, Int(tile.first_body));
    const BodyLanes body = gather(f.body, index);
    flags = select(attached, gather(f.body_flags, index), flags);
    BodyStateLanes state = state_at_start(f, tile, index, flags, body.center);
    // Shared bodies are kept in world 0's frame, and their shapes in that of no world.
    if (is_shared_tile(f, tile)) state.position += gather(f.world, body.world).origin;
    const Vec3 center = state.position + rotate(state.rotation, body.center);
    const Vec3 acceleration =
        external_load(f, tile, index, body.mass, flags, gather(f.world, body.world), center).acceleration;
    const Real dt = tile.launch.dt, farthest = (MAX_ANTICIPATED_SPEED * f.scene->meter) * dt;
    const Vec3 velocity = select(has(flags, BodyFlag::KINEMATIC), state.linear, state.linear + dt * acceleration);
    const Real arm = length(shape.position - body.center) + length(shape.half_extents);
    const Real swing = arm * min_of(dt * length(state.angular), Real(2.0f));
    const Mask unbounded = has(flags, BodyFlag::KINEMATIC | BodyFlag::SWEPT | BodyFlag::SPECULATIVE);
    const Mask speculative = has(flags, BodyFlag::SPECULATIVE);

    attach(placed, attached, is_plane, state);
    placed.travel =
        select(attached, limit_length(dt * velocity, select(unbounded, Real(INFINITE), farthest)), placed.travel);
    placed.reach = select(attached, placed.reach + select(speculative, swing, min_of(swing, farthest)), placed.reach);
    // A link is not swept after a hit, so it looks as far in every direction as it could be thrown.
    if (const Mask link = speculative && has(flags, BodyFlag::LINK); any(link))
      placed.reach = select(link, placed.reach + length(placed.travel), placed.reach);
    carrier = {select(attached, center, carrier.pivot), select(attached, state.linear, zero3()),
               select(attached, state.angular, zero3()), zero3(), zero3()};
    if (const Mask kinematic = has(flags, BodyFlag::KINEMATIC); any(kinematic)) {
      const BodyStateLanes last = gather(f.kinematic_start, index);
      // Starting and stopping are jumps, not accelerations.
      const auto moves = [](const BodyStateLanes& s) {
        return length_squared(s.linear) + length_squared(s.angular) > 0.0f;
      };
      const Mask smooth = kinematic && moves(last) && moves(state);
      carrier.linear_acceleration = select(smooth, (1.0f / dt) * (state.linear - last.linear), zero3());
      carrier.angular_acceleration = select(smooth, (1.0f / dt) * (state.angular - last.angular), zero3());
    }
  }

  const Int slot = tile.placed_of(shapes.index);
  scatter(f.placed, slot, shapes.active, placed);
  scatter(f.carrier, slot, shapes.active, carrier);
  for_each_lane(has(flags, BodyFlag::SWEPT | BodyFlag::SPECULATIVE) && !has(flags, BodyFlag::LINK), shape.world,
                [&](int world) {
                  if (f.world[world].contact_capacity)
                    atomic_or(&counts_of(f, tile).sweeps, 1), atomic_or(&f.world_step[world].sweeps, 1);
                });
  store_bounds(f, shapes, placed, is_plane, flags);
}
