// Spheres and capsules against each other and against boxes, by the closest points of segments (Ericson, "Real-Time
// Collision Detection", ch. 5): gap = distance - radii. A sphere is a capsule of no length.
#pragma once
#include "collision/narrow/manifold.cuh"

// Two ends of a line of contact, and the nearest point in case it lies between them. The deepest comes first.
DEVICE ContactPoints points_along_line(Vec3 normal, Candidate<Real> nearest, Candidate<Real> start, Candidate<Real> end,
                                       Real size) {
  const Mask reversed = end.gap < start.gap;
  const Candidate<Real> low{select(reversed, end.point, start.point), min_of(start.gap, end.gap)};
  const Candidate<Real> high{select(reversed, start.point, end.point), max_of(start.gap, end.gap)};
  const Mask between = nearest.gap < low.gap - CLIP_SLACK * size;
  ContactPoints contacts =
      single_point<Int>(normal, select(between, nearest.point, low.point), select(between, nearest.gap, low.gap));
  const auto unless_same = [&](Candidate<Real> other) {
    return select(length_squared(other.point - contacts.points[0]) > square(SAME_POINT * size), other.gap,
                  Real(INFINITE));
  };
  contacts.points[1] = high.point, contacts.gaps[1] = unless_same(high);
  contacts.points[2] = low.point, contacts.gaps[2] = unless_same(low);
  return contacts;
}

DEVICE ContactPoints collide_round_round(const Fields&, const ShapePair& pair, Mask) {
  const Vec3 axis_a = basis_of(pair.a.rotation).x, axis_b = basis_of(pair.b.rotation).x;
  const Vec3 offset = pair.a.position - pair.b.position;
  const Real half_a = pair.a.half_extents.x, half_b = pair.b.half_extents.x, radii = pair.a.radius + pair.b.radius;
  const Real cosine = dot(axis_a, axis_b), along_a = dot(offset, axis_a), along_b = dot(offset, axis_b);
  const Vec3 skew = cross(axis_a, axis_b);
  const Real sine_squared = length_squared(skew);
  // s runs along a and t along b. Each of these gives the nearest point to a point of the other segment.
  const auto s_near = [&](Real t) { return clamp(cosine * t - along_a, -half_a, half_a); };
  const auto t_near = [&](Real s) { return clamp(cosine * s + along_b, -half_b, half_b); };
  const auto apart = [&](Real s) { return offset + s * axis_a - t_near(s) * axis_b; };

  const Real crossing = (cosine * along_b - along_a) / max_of(sine_squared, Real(PARALLEL_SINE_SQUARED));
  const Real s = s_near(t_near(clamp(crossing, -half_a, half_a)));
  const Vec3 between = apart(s);
  const Real distance = length(between);
  const Vec3 sideways = select(sine_squared > PARALLEL_SINE_SQUARED, normalized(skew), perpendicular(axis_a));
  const Vec3 normal = select(distance > CONVEX_PRECISION * pair.size, (1.0f / distance) * between, sideways);
  const Vec3 surface = pair.a.position - pair.a.radius * normal;
  const Candidate<Real> nearest{surface + s * axis_a, distance - radii};

  const Mask side_by_side = sine_squared < SIDE_BY_SIDE_SINE_SQUARED && half_a > 0.0f && half_b > 0.0f;
  if (!any(side_by_side)) return single_point<Int>(normal, nearest.point, nearest.gap);
  const auto end_at = [&](Real end) {
    return Candidate<Real>{surface + end * axis_a, select(side_by_side, length(apart(end)) - radii, Real(INFINITE))};
  };
  return points_along_line(normal, nearest, end_at(s_near(-half_b)), end_at(s_near(half_b)), pair.size);
}

DEVICE ContactPoints collide_sphere_box(const Fields&, const ShapePair& pair, Mask) {
  const Basis axes = basis_of(pair.b.rotation);
  const Vec3 center = axes.to_local(pair.a.position - pair.b.position), half = pair.b.half_extents;
  const Vec3 outside = center - clamp_to_box(center, half), heights = magnitudes(center) - half;
  const Real distance = length(outside), height = greatest(heights);
  const Vec3 nearest_face = signs(center) * dominant_axis(heights - splat(least(heights)));
  const Mask inside = distance <= 0.0f;
  const Vec3 normal = axes.to_world(select(inside, nearest_face, (1.0f / distance) * outside));
  return single_point<Int>(normal, pair.a.position - pair.a.radius * normal,
                           select(inside, height, distance) - pair.a.radius);
}

DEVICE Vec3 safe_reciprocals(Vec3 a) {
  const auto reciprocal = [](Real value) { return sign_of(value) / max_of(magnitude(value), Real(1.0e-15f)); };
  return {reciprocal(a.x), reciprocal(a.y), reciprocal(a.z)};
}

// The t in [-1, 1] at which center + t arm is nearest to the box. The slope of the squared distance rises with t, and
// is linear between the places where the segment crosses the planes of the faces.
DEVICE Real nearest_to_box(Vec3 center, Vec3 arm, Vec3 half) {
  const auto slope = [&](Real t) {
    const Vec3 point = center + t * arm;
    return dot(arm, point - clamp_to_box(point, half));
  };
  const Vec3 rate = safe_reciprocals(arm), near = (half - center) * rate, far = (-half - center) * rate;
  const Real crossings[6] = {near.x, near.y, near.z, far.x, far.y, far.z};
  Real low = -1.0f, high = 1.0f, low_slope = slope(low), high_slope = slope(high);
  UNROLL for (int i = 0; i < 6; ++i) {
    const Real t = clamp(crossings[i], -1.0f, 1.0f), value = slope(t);
    const Mask raises = value < 0.0f && t > low, lowers = value >= 0.0f && t < high;
    low = select(raises, t, low), low_slope = select(raises, value, low_slope);
    high = select(lowers, t, high), high_slope = select(lowers, value, high_slope);
  }
  const Real between = low + (high - low) * (low_slope / (low_slope - high_slope));
  return select(low_slope >= 0.0f, low, select(high_slope < 0.0f, high, between));
}

struct SeparatingAxis {
  Vec3 direction;
  Real separation;

  DEVICE void challenge(Mask valid, Vec3 other, Real other_separation) {
    const Mask wins = valid && other_separation > separation;
    direction = select(wins, other, direction), separation = select(wins, other_separation, separation);
  }
};

DEVICE SeparatingAxis best_face_axis(Vec3 separations, Vec3 offset) {
  return {signs(offset) * dominant_axis(separations - splat(least(separations))), greatest(separations)};
}

// The way out for a segment that is inside the box: through a face, or over an edge.
DEVICE SeparatingAxis shallowest_exit(Vec3 center, Vec3 arm, Vec3 half) {
  SeparatingAxis best = best_face_axis(magnitudes(center) - half - magnitudes(arm), center);
  Vec3 edge{1.0f, 0.0f, 0.0f};
  UNROLL for (int i = 0; i < 3; ++i, edge = next_axis(edge)) {
    const Vec3 across = cross(arm, edge), axis = normalized(across);
    const Real along = dot(center, axis);
    best.challenge(length_squared(across) > PARALLEL_SINE_SQUARED * length_squared(arm), sign_of(along) * axis,
                   magnitude(along) - dot(half, magnitudes(axis)));
  }
  return best;
}

DEVICE ContactPoints collide_capsule_box(const Fields&, const ShapePair& pair, Mask) {
  const Basis axes = basis_of(pair.b.rotation);
  const Vec3 world_arm = pair.a.half_extents.x * basis_of(pair.a.rotation).x, half = pair.b.half_extents;
  const Vec3 center = axes.to_local(pair.a.position - pair.b.position), arm = axes.to_local(world_arm);
  const Real t = nearest_to_box(center, arm, half);
  const Vec3 point = center + t * arm, outside = point - clamp_to_box(point, half);
  SeparatingAxis axis{normalized(outside), length(outside)};
  const Mask pierces = axis.separation <= CLIP_SLACK * pair.size;
  if (any(pierces)) {
    const SeparatingAxis exit = shallowest_exit(center, arm, half);
    axis = {select(pierces, exit.direction, axis.direction), select(pierces, exit.separation, axis.separation)};
  }

  // The stretch of the segment over the nearest face, widened to take in the nearest point.
  const Vec3 face = dominant_axis(axis.direction), rate = safe_reciprocals(arm);
  const Vec3 beyond = magnitudes(outside) + splat(CLIP_SLACK * pair.size);
  const Vec3 reach = (half + beyond) * magnitudes(rate), middle = -center * rate;
  const auto beside = [&](Vec3 ends, Real otherwise) {
    return Vec3{select(face.x > 0.0f, otherwise, ends.x), select(face.y > 0.0f, otherwise, ends.y),
                select(face.z > 0.0f, otherwise, ends.z)};
  };
  const Vec3 normal = axes.to_world(axis.direction), surface = pair.a.position - pair.a.radius * normal;
  const auto end_at = [&](Real end) {
    const Vec3 at = center + end * arm;
    const Real distance = length(at - clamp_to_box(at, half));
    const Real height = dot(face, signs(axis.direction) * at - half);
    return Candidate<Real>{surface + end * world_arm,
                           max_of(select(pierces, height, distance), axis.separation) - pair.a.radius};
  };
  return points_along_line(normal, {surface + t * world_arm, axis.separation - pair.a.radius},
                           end_at(clamp(greatest(beside(middle - reach, -1.0f)), -1.0f, t)),
                           end_at(clamp(least(beside(middle + reach, 1.0f)), t, 1.0f)), pair.size);
}
