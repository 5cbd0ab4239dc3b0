// Places each shape by its body's pose, and computes its swept bounds for speculative contacts. With half extents e,
// rotation R and the expected travel d, their centre is p + d / 2 and their half size is |R| e + |d| / 2 + margin.
#pragma once
#include "collision/margins.cuh"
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

// A deformable's shape only stands for it, in filters and in the results of queries. No rigid pair has it.
DEVICE Int absence_of(Int kind) { return select(kind == int(ShapeKind::DEFORMABLE), int(BodyFlag::DISABLED), 0); }

// A round shape that spins about its own axis stays as it is.
template <class R, class I> DEVICE Vec3T<R> tumbling_part(I kind, QuatT<R> rotation, Vec3T<R> spin) {
  const auto has_axis =
      kind == int(ShapeKind::CAPSULE) || kind == int(ShapeKind::CYLINDER) || kind == int(ShapeKind::CONE);
  if (!any(has_axis)) return spin;
  const Vec3T<R> axis = basis_of(rotation).x;
  return select(has_axis, spin - dot(spin, axis) * axis, spin);
}

// A kinematic body's centre moves along the chord of its path. If that chord has turned with the body since the last
// step, the body is circling a fixed axis, and what it carries needs the arc. So the pivot is moved onto that axis.
DEVICE ShapeMotionLanes with_pivot_on_axis(ShapeMotionLanes motion, Mask lanes, Real dt) {
  const Real rate = length(motion.angular), angle = dt * rate;
  if (!any(lanes = lanes && angle > LEAST_CARRIED_TURN && angle < 1.0f)) return motion;
  const Vec3 axis = (1.0f / rate) * motion.angular, inwards = cross(axis, motion.linear), across = cross(inwards, axis);
  const Real squared = square(angle), cotangent = 2.0f / angle - angle * (1.0f / 6.0f + squared * (1.0f / 360.0f));
  const Vec3 to_axis = (0.5f * dt) * (across + cotangent * inwards);
  const Vec3 circling = rate * ((1.0f - squared * (1.0f / 6.0f)) * inwards + (0.5f * angle) * across);
  const Vec3 rest = motion.linear_acceleration - circling + cross(motion.angular_acceleration, to_axis);
  lanes = lanes && length_squared(rest) < square(CIRCLING_ERROR) * length_squared(circling);
  motion.pivot = select(lanes, motion.pivot + to_axis, motion.pivot);
  motion.linear = select(lanes, motion.linear - across, motion.linear);
  motion.linear_acceleration = select(lanes, zero3(), motion.linear_acceleration);
  return motion;
}

// Tells each world what CCD its fast shapes need. A fast link or kinematic body counts, because it may throw a free
// one.
DEVICE void request_ccd_for_shapes(const Fields& f, const Tile& tile, Batch shapes, Int world, Int flags, Real speed,
                                   Real size, Mask turns) {
  const Mask is_free = !has(flags, BodyFlag::LINK | BodyFlag::KINEMATIC);
  const Mask fast = speed > select(is_free, max_of(size / tile.launch.dt, Real(FAST_SPEED * f.scene->meter)),
                                   Real(ORDINARY_SPEED * f.scene->meter));
  const Int ccd = select(is_free && has(flags, CONTINUOUS), int(Ccd::REQUESTED), 0) | select(fast, int(Ccd::FAST), 0) |
                  select(turns, int(Ccd::TURNING), 0);
  for_each_lane(shapes.active && ccd != 0, [&](int i) {
    if (f.world[lane(world, i)].contact_capacity || is_shared_tile(f, tile))
      request_ccd(f, tile, lane(world, i), lane(ccd, i));
  });
}

STAGE void place_shapes(const Fields& f, const Tile& tile, Batch shapes) {
  const ShapeLanes shape = gather(f.shape, shapes.index);
  if (uses(f, Feature::SLEEP) && !any(gather(f.world_step, shape.world).active != 0)) return;
  const SurfaceLanes surface = gather(f.surface, shapes.index);
  const Mask attached = shape.body >= 0, is_plane = shape.kind == int(ShapeKind::PLANE);
  PlacedLanes placed{shape.position,      shape.radius, shape.rotation,        shape.half_extents,
                     surface.rest_offset, zero3(),      surface.contact_offset};
  if (uses(f, Feature::CONTACT_LAWS)) add_margins(f, shapes.index, placed.rest_offset, placed.reach);
  ShapeMotionLanes motion{shape.position, zero3(), zero3(), zero3(), zero3(), 0};
  Int flags = absence_of(shape.kind);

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
    attach(placed, attached, is_plane, state);
    const Vec3 offset = placed.position - center;
    const Real half = length(shape.half_extents),
               tumbling = length(tumbling_part(shape.kind, placed.rotation, state.angular));
    const Real swinging = length(cross(state.angular, offset)) + half * tumbling;
    const Real swing = min_of(dt * swinging, 2.0f * (length(offset) + half));
    const Mask unbounded = has(flags, BodyFlag::KINEMATIC | CONTINUOUS);
    placed.travel =
        select(attached, limit_length(dt * velocity, select(unbounded, Real(INFINITE), farthest)), placed.travel);
    placed.reach = select(attached, placed.reach + swing, placed.reach);
    const Real speed = select(attached, length(velocity) + swinging, Real(0.0f));
    // A link is not swept after a hit, so a fast one's margin covers its travel in every direction.
    const Mask flagged = has(flags, BodyFlag::SPECULATIVE);
    if (const Mask link = has(flags, BodyFlag::LINK) && (flagged || speed > ORDINARY_SPEED * f.scene->meter); any(link))
      placed.reach = select(link, placed.reach + length(placed.travel), placed.reach);
    const Mask turns =
        attached &&
        (flagged || (swing > surface.size && square(dt) * length_squared(state.angular) > square(FAST_TURN)));
    request_ccd_for_shapes(f, tile, shapes, shape.world, flags, speed, surface.size, turns);
    motion = {select(attached, center, motion.pivot),
              select(attached, state.linear, zero3()),
              select(attached, state.angular, zero3()),
              zero3(),
              zero3(),
              select(turns, 1, 0)};
    if (const Mask kinematic = has(flags, BodyFlag::KINEMATIC); any(kinematic)) {
      const BodyStateLanes last = gather(f.kinematic_start, index);
      // Starting and stopping are jumps, not accelerations.
      const auto moves = [](const BodyStateLanes& s) {
        return length_squared(s.linear) + length_squared(s.angular) > 0.0f;
      };
      const Mask smooth = kinematic && moves(last) && moves(state);
      motion.linear_acceleration = select(smooth, (1.0f / dt) * (state.linear - last.linear), zero3());
      motion.angular_acceleration = select(smooth, (1.0f / dt) * (state.angular - last.angular), zero3());
    }
  }

  const Int slot = tile.placed_of(shapes.index);
  scatter(f.placed, slot, shapes.active, placed);
  scatter(f.shape_motion, slot, shapes.active, motion);
  store_bounds(f, shapes, placed, is_plane, flags);
}
