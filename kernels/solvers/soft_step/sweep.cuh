// Swept CCD, by conservative advancement (Mirtich 1996): t += gap / (closing speed + spin x radius).
//
// Speculative contacts lie along each body's expected path, and the solver deals with the first hit there. A fast body
// then leaves that path, so each substep's travel is swept. It bounces off what is immovable, and goes on. One that
// asks for CCD also stops at another dynamic body with its velocity intact, and the next step solves that impact.
#pragma once
#include "collision/narrow/height_field.cuh"
#include "collision/narrow/triangle.cuh"
#include "solvers/soft_step/integrate.cuh"
#include "collision/materials.cuh"

DEVICE bool has_sweeps(const Fields& f, const Tile& tile) { return counts_of(f, tile).sweeps; }
DEVICE bool is_plain(const Fields& f, const Tile& tile) {
  return !has_sweeps(f, tile) && !has_robots(f, tile) && !has_joints(f, tile) && !has_mechanisms(f, tile) &&
         !has_deformables(f, tile);
}
DEVICE bool is_jointed(const Fields& f, const Tile& tile) { return !is_plain(f, tile) && !has_sweeps(f, tile); }

template <class R, class I> struct SweptBodyT {
  I node, hits;
  R h;
  Vec3T<R> shift, travel;  // so far in the step, and still to go in the substep
  QuatT<R> turn;
  Vec3T<R> angle;  // likewise
  Vec3T<R> linear, angular;
  R max_angular_speed;
};
using SweptBody = SweptBodyT<float, int>;

struct Hit {
  float share = INFINITE;  // of the travel
  int shape_a, shape_b;
  Float3 normal, arm, travel_b;  // the arm leads from the swept body's centre of mass
};

DEVICE bool comes_before(const Fields& f, int a, int b) {
  return f.shape[a].stage_order != f.shape[b].stage_order ? f.shape[a].stage_order < f.shape[b].stage_order : a < b;
}

DEVICE void follow_node(Placed& shape, Float3 center, Float3 shift, QuatT<float> turn) {
  shape.position += shift + displacement(turn, shape.position - center);
  shape.rotation = turn * shape.rotation;
}

// The farthest that the rest of the substep's rotation can carry a point of the shape.
DEVICE float swing_of(const SweptBody& swept, const Placed& shape, Float3 center) {
  return length(swept.angle) * (length(shape.position - center) + length(shape.half_extents));
}

// Sweeps are rare, so they borrow the first lane of the narrow phase. `triangle` is -1 unless shape b is a mesh.
SLOW_PATH ScalarContactPoints collide_one(const Fields& f, const ScalarPair& one, int triangle) {
  const ShapePair pair = gather(&one, Int(0));
  const Mask first = lane_numbers() == 0;
  if (triangle >= 0) return lane(collide_triangle(f, pair, triangle, {}, first), 0);
  const bool on_plane = f.shape[one.shape_b].kind == ShapeKind::PLANE;
  return lane(on_plane ? collide_convex_plane(f, pair, first) : collide_convex(f, pair, first), 0);
}

// Whether the solver has a contact for the pair that pushes about this way, or any way if `normal` is null.
DEVICE bool has_row(const Fields& f, const Tile& tile, const ScalarPair& pair, const Float3* normal) {
  for (int at = f.first_pair[tile.placed_of(pair.shape_a)]; at >= 0; at = f.pair[at].next) {
    const Manifold& manifold = f.manifold[at];
    if (f.pair[at].shape_b == pair.shape_b && manifold.count &&
        (!normal || dot(manifold.normal, *normal) > NEAR_PATCH_COSINE))
      return true;
  }
  return false;
}

// Whether the triangle stands below the plane of one of the shape's contacts, as the side of a tile does: see
// seams.cuh.
SLOW_PATH bool is_under_contact(const Fields& f, const Tile& tile, const ScalarPair& pair, int triangle) {
  Float3 corners[3];
  for (int i = 0; i < 3; ++i) {
    const Float3 corner = corner_of(f, f.mesh[f.shape[pair.shape_b].asset], triangle, i);
    corners[i] = pair.b.position + rotate(pair.b.rotation, f.sizing[pair.shape_b].stretch * corner);
  }
  const Float3 front = normalized(cross(corners[1] - corners[0], corners[2] - corners[0]));
  for (int at = f.first_pair[tile.placed_of(pair.shape_a)]; at >= 0; at = f.pair[at].next) {
    const Manifold& floor = f.manifold[at];
    if (f.pair[at].node_b >= 0 || floor.count < 2 || magnitude(dot(front, floor.normal)) > EDGE_ON_COSINE) continue;
    const auto rise = [&](int i) { return dot(corners[i] - floor.points[0], floor.normal) + floor.gaps[0]; };
    if (magnitude(max_of(max_of(rise(0), rise(1)), rise(2))) < GRAZE * pair.size) return true;
  }
  return false;
}

// Advances by as much as a separating plane allows, again and again. It aims a little inside, where the normal tells a
// wall from the edge of the next tile.
SLOW_PATH void find_hit(const Fields& f, const Tile& tile, ScalarPair pair, int triangle, const SweptBody& swept,
                        Float3 travel_b, Hit& first) {
  // Without CCD, a sweep is a last resort. It leaves to the solver what the step's contacts hold, unless the shape
  // tumbles away from them, or a sweep has deflected it and they no longer know where it is.
  const bool asked = has(f.body_flags[tile.body_of(swept.node)], CONTINUOUS);
  const float tumbling = length(tumbling_part(f.shape[pair.shape_a].kind, pair.a.rotation, swept.angular));
  const bool defers = !asked && !swept.hits && tile.launch.dt * tumbling * length(pair.a.half_extents) < pair.size;
  if (defers && triangle < 0 && has_row(f, tile, pair, nullptr)) return;
  if (triangle >= 0 && !swept.hits && is_under_contact(f, tile, pair, triangle)) return;
  const Placed start = pair.a;
  const Float3 center = f.node_frame[swept.node].center + swept.shift, relative = swept.travel - travel_b;
  const float depth = max_of(SWEEP_DEPTH * pair.size,
                             asked ? 0.0f : LAST_RESORT_DEPTH * (least(pair.a.half_extents) + pair.a.radius)),
              rest = pair.a.rest_offset + pair.b.rest_offset;
  const float swing = swing_of(swept, start, center);
  pair.margin = rest + depth;
  float share = 0.0f;
  for (int iteration = 1; share <= min_of(first.share, 1.0f); ++iteration) {
    pair.a = start;
    follow_node(pair.a, center, share * relative, from_rotation_vector(share * swept.angle));
    const ScalarContactPoints contacts = collide_one(f, pair, triangle);
    if (defers && has_row(f, tile, pair, &contacts.normal)) return;
    const float fastest = swing - dot(relative, contacts.normal), gap = contacts.distance - rest;
    if (!(fastest > CONVEX_PRECISION * pair.size && gap - (1.0f - share) * fastest < -depth)) return;

    // A hit is deep, and still coming: at a point, or with the whole body, which must never get through.
    Float3 sum = splat(0.0f);
    float count = 0.0f, coming = -dot(relative, contacts.normal);
    for (int i = 0; i < 4; ++i) {
      if (!(contacts.gaps[i] < contacts.distance + depth)) continue;
      const Float3 arm = contacts.points[i] - (center + share * relative);
      sum += arm, count += 1.0f, coming = max_of(coming, -dot(relative + cross(swept.angle, arm), contacts.normal));
    }
    if (iteration < MAX_SWEEP_ITERATIONS && (gap > -0.25f * depth || coming <= CONVEX_PRECISION * pair.size)) {
      // Turning makes `fastest` a loose bound, under which a shape that only grazes would never get on.
      share +=
          max_of(gap + 0.5f * depth, swing > 0.0f || gap <= -0.25f * depth ? LEAST_SWEEP_STRIDE * pair.size : 0.0f) /
          fastest;
      continue;
    }
    // Shapes are met in no fixed order, so ties go by the order of the stage.
    if (share == first.share && pair.shape_a == first.shape_a && !comes_before(f, pair.shape_b, first.shape_b)) return;
    first = {share, pair.shape_a, pair.shape_b, contacts.normal, (1.0f / max_of(count, 1.0f)) * sum, travel_b};
    return;
  }
}

DEVICE bool is_dynamic(const Fields& f, int shape) {
  return f.shape[shape].body >= 0 && !has(f.body_flags[f.shape[shape].body], BodyFlag::KINEMATIC);
}

// `done` is the share of the substep that is over.
SLOW_PATH void sweep_shape(const Fields& f, const Tile& tile, const SweptBody& swept, int a, float done, Hit& first) {
  if (f.shape[a].kind == ShapeKind::MESH) return;  // each of its ridges has looked ahead for itself
  ScalarPair pair{f.placed[tile.placed_of(a)], {}, a, 0, 0.0f, 0.0f};
  follow_node(pair.a, f.node_frame[swept.node].center, swept.shift, swept.turn);
  const float swing = swing_of(swept, pair.a, f.node_frame[swept.node].center + swept.shift);
  const Float3 middle = pair.a.position + 0.5f * swept.travel;
  const Float3 extent = basis_of(pair.a.rotation).extent_of(pair.a.half_extents) +
                        splat(pair.a.radius + pair.a.rest_offset + swing) + magnitudes(0.5f * swept.travel);
  search_neighbours(f, a, {middle - extent, middle + extent, splat(0.0f)}, [&](int b) {
    pair.shape_b = b, pair.b = f.placed[tile.placed_of(b)];
    pair.size = min_of(f.surface[a].size, f.surface[b].size);
    Float3 travel_b;
    if (is_dynamic(f, b)) {
      if (!has(f.body_flags[tile.body_of(swept.node)], CONTINUOUS)) return;
      const int node = tile.node_of(f.shape[b].body);
      const NodePath& path = f.node_path[node];
      follow_node(pair.b, f.node_frame[node].center, path.start + done * path.travel, path.turn);
      travel_b = (1.0f - done) * path.travel;
    } else {
      const ShapeMotion& motion = f.shape_motion[tile.placed_of(b)];
      const float time = (float(tile.substep) + done) * swept.h;
      follow_node(pair.b, motion.pivot, time * motion.linear, from_rotation_vector(time * motion.angular));
      const Float3 origin = origin_of(f, tile, b, f.shape[a].world);
      pair.b.position -= origin;
      const Float3 arm = pair.a.position - (motion.pivot - origin + time * motion.linear);
      travel_b = ((1.0f - done) * swept.h) * (motion.linear + cross(motion.angular, arm));
    }
    if (f.shape[b].kind != ShapeKind::MESH) return find_hit(f, tile, pair, -1, swept, travel_b, first);
    if (height_field_penetration(f, pair).depth > 0.0f) return;
    search_mesh(f, pair, swept.travel - travel_b, pair.a.rest_offset + pair.b.rest_offset + swing,
                [&](int triangle) { find_hit(f, tile, pair, triangle, swept, travel_b, first); });
  });
}

// An impulse at one point: restitution along the normal, then as much friction as stops the sliding or the cone allows.
SLOW_PATH void rebound(const Fields& f, const Tile& tile, SweptBody& swept, const Hit& hit) {
  // The body has turned since its response was worked out, unless that would turn a locked axis.
  const Response& response = f.node_response[swept.node];
  const bool locked = has(f.body_flags[tile.body_of(swept.node)],
                          BodyFlag::LOCKED_ABOUT_X | BodyFlag::LOCKED_ABOUT_Y | BodyFlag::LOCKED_ABOUT_Z);
  const auto spin_from = [&](Float3 torque) {
    return locked ? response.inverse_inertia * torque
                  : rotate(swept.turn, response.inverse_inertia * rotate(inverse(swept.turn), torque));
  };
  const ShapeMotion& motion = f.shape_motion[tile.placed_of(hit.shape_b)];
  const Surface &a = f.surface[hit.shape_a], &b = f.surface[hit.shape_b];
  const Float3 arm = hit.arm, point = f.node_frame[swept.node].center + swept.shift + arm;
  const Float3 pivot = motion.pivot - origin_of(f, tile, hit.shape_b, f.shape[hit.shape_a].world);
  const auto velocity = [&] {
    return swept.linear + cross(swept.angular, arm) - motion.linear - cross(motion.angular, point - pivot);
  };
  const auto mass_along = [&](Float3 e) {
    return 1.0f /
           max_of(dot(e, response.inverse_mass * e) + dot(cross(arm, e), spin_from(cross(arm, e))), LEAST_INVERSE_MASS);
  };
  const auto push = [&](Float3 impulse) {
    swept.linear += response.inverse_mass * impulse, swept.angular += spin_from(cross(arm, impulse));
  };
  const float speed = -dot(velocity(), hit.normal);
  if (speed <= 0.0f) return;
  const float restitution = speed > f.scene->bounce_threshold ? restitution_of(a, b) : 0.0f;
  const float impulse = (1.0f + restitution) * speed * mass_along(hit.normal);
  push(impulse * hit.normal);
  const Float3 sliding = velocity() - dot(velocity(), hit.normal) * hit.normal, along = normalized(sliding);
  const float friction = uses(f, Feature::CONTACT_LAWS) ? mixed_law(f, hit.shape_a, hit.shape_b).dynamic_friction
                                                        : friction_of(a, b, true);
  push(-min_of(length(sliding) * mass_along(along), friction * impulse) * along);
}

SLOW_PATH SweptBody sweep_body(const Fields& f, const Tile& tile, SweptBody swept) {
  const Span shapes = f.body_shapes[tile.body_of(swept.node)];
  float done = 0.0f, size = INFINITE;
  for (int i = 0; i < shapes.count; ++i) size = min_of(size, f.surface[shapes.first + i].size);
  const bool fast =
      length(swept.shift) + length(swept.travel) > SWEEP_FROM * size || length(swept.angle) > SWEEP_FROM_ANGLE;
  for (int hits = 0; hits < MAX_SWEEP_HITS; ++hits) {
    Hit hit;
    for (int i = 0; fast && i < shapes.count; ++i) sweep_shape(f, tile, swept, shapes.first + i, done, hit);
    swept.shift += min_of(hit.share, 1.0f) * swept.travel;
    swept.turn = from_rotation_vector(min_of(hit.share, 1.0f) * swept.angle) * swept.turn;
    if (hit.share >= 1.0f) break;
    ++swept.hits, done += hit.share * (1.0f - done);
    swept.angular = limit_length(swept.angular, swept.max_angular_speed);
    if (!is_dynamic(f, hit.shape_b)) rebound(f, tile, swept, hit);
    swept.angular = limit_length(swept.angular, swept.max_angular_speed);
    swept.travel = ((1.0f - done) * swept.h) * swept.linear;
    swept.angle = ((1.0f - done) * swept.h) * swept.angular;
    // What still leads inwards, because the spin is at its limit or the hit is left for later, is not travelled.
    const float onwards = dot(swept.travel - (1.0f - hit.share) * hit.travel_b, hit.normal);
    swept.travel -= min_of(onwards + min_of(dot(cross(swept.angle, hit.arm), hit.normal), 0.0f), 0.0f) * hit.normal;
  }
  return swept;
}

// Sweeps read each other's paths from here, while they change their own.
STAGE void record_paths(const Fields& f, const Tile& tile, Nodes nodes) {
  const Motion& motion = motion_at(f, nodes);
  const Vec3 travel = select(motion.substeps.get() > tile.substep,
                             whole_travel(f, tile, nodes, gather(travels(f), nodes.index)).linear, zero3());
  scatter(f.node_path, nodes.index, nodes.active,
          NodePathLanes{motion.shift.get() - travel, travel, motion.turn.get()});
}

STAGE void sweep_nodes(const Fields& f, const Tile& tile, Nodes nodes) {
  Motion& motion = motion_at(f, nodes);
  const Int body = tile.body_of(nodes.index);
  const Mask sweeps =
      motion.substeps.get() > tile.substep && (has(gather(f.body_flags, body), CONTINUOUS) ||
                                               has(gather(f.world_step, gather(f.body, body).world).ccd, Ccd::FAST));
  if (!any(sweeps)) return;
  const NodePathLanes path = gather(f.node_path, nodes.index);
  const TwistLanes before = gather(velocities(f), nodes.index);
  // A hit may have spun the body far past its limit for this one substep, which no sweep could follow.
  const Vec3 solved = whole_travel(f, tile, nodes, gather(travels(f), nodes.index)).angular;
  const Vec3 angle =
      limit_length(solved, min_of(motion.h.get() * motion.max_angular_speed.get(), Real(MAX_SWEEP_ANGLE)));
  const Quat turned = normalized(inverse(turn_by(solved)) * path.turn);
  SweptBodyT<Real, Int> swept{nodes.index,    motion.deflected.get(),
                              motion.h.get(), path.start,
                              path.travel,    turned,
                              angle,          before.linear,
                              before.angular, motion.max_angular_speed.get()};
  for_each_lane(sweeps, [&](int i) { set_lane(swept, i, sweep_body(f, tile, lane(swept, i))); });

  const TwistLanes after{swept.linear, swept.angular};
  const Mask hit = sweeps && (swept.hits > motion.deflected.get() || length_squared(angle) < length_squared(solved));
  motion.deflected.set(swept.hits);
  motion.shift.set(hit, swept.shift), motion.turn.set(hit, normalized(swept.turn));
  scatter(velocities(f), nodes.index, hit, after);
  scatter(f.node_unconstrained, nodes.index, hit, gather(f.node_unconstrained, nodes.index) + (after - before));
}
