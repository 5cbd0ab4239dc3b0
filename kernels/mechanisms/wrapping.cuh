// The shortest way between two points round a sphere or an endless cylinder (Garner and Pandy, "The obstacle-set
// method", 2000). Both come down to a circle in a plane: a tangent, an arc and another tangent. The tangent from a
// point p touches a circle of radius r at (r^2 p +- r (|p|^2 - r^2)^(1/2) z x p) / |p|^2.
#pragma once
#include "mechanisms/mechanism.cuh"

struct Wrap {
  bool touches;
  Float3 from, to;  // where the path meets the obstacle, and leaves it
  float arc;
};

DEVICE float turning(Float3 a, Float3 b) { return a.x * b.y - a.y * b.x; }

// Anticlockwise from one unit vector in the plane z = 0 to another: from 0 to a whole turn.
DEVICE float angle_between(Float3 a, Float3 b) {
  constexpr float HALF_TURN = 3.14159265f;
  const float cosine = dot(a, b), sine = turning(a, b);
  const float angle =
      0.5f * rotation_vector(Rotation{{0.0f, 0.0f, sine}, cosine}).z + (cosine < 0.0f ? HALF_TURN : 0.0f);
  return angle < 0.0f ? angle + 2.0f * HALF_TURN : angle;
}

DEVICE Float3 nearest_to_centre(Float3 a, Float3 b) {
  return a + clamp(-dot(a, b - a) / max_of(length_squared(b - a), TINY), 0.0f, 1.0f) * (b - a);
}

DEVICE bool segments_cross(Float3 a, Float3 b, Float3 c, Float3 d) {
  return turning(b - a, c - a) * turning(b - a, d - a) < 0.0f && turning(d - c, a - c) * turning(d - c, b - c) < 0.0f;
}

// The path stays on the side of the circle that `side` is on. If that is zero, it takes the shorter way.
DEVICE Wrap wrap_circle(Float3 a, Float3 b, Float3 side, float radius) {
  const Float3 nearest = nearest_to_centre(a, b);
  Wrap best{};
  if (length_squared(nearest) > square(radius) && dot(side, nearest) >= 0.0f) return best;
  const auto tangent = [&](Float3 p, float sense) {
    const float across = sense * root(length_squared(p) - square(radius));
    return (1.0f / length_squared(p)) * (radius * p + across * Float3{-p.y, p.x, 0.0f});
  };
  float best_score = -INFINITE;
  for (float sense = -1.0f; sense < 2.0f; sense += 2.0f) {
    const Float3 from = tangent(a, sense), to = tangent(b, -sense);
    const float score = length_squared(side) > 0.0f ? dot(normalized(from + to), side) : -length_squared(from - to);
    if (score <= best_score || segments_cross(a, radius * from, b, radius * to)) continue;
    best = {true, radius * from, radius * to,
            radius * (sense > 0.0f ? angle_between(from, to) : angle_between(to, from))};
    best_score = score;
  }
  return best;
}

// The path must pass through the circle, as through a ring. It touches where its two parts make equal angles with it.
DEVICE Wrap wrap_inside(Float3 a, Float3 b, float radius) {
  if (length_squared(nearest_to_centre(a, b)) <= square(radius)) return {};
  const float sense = sign_of(turning(a, b));
  Float3 low = normalized(a), high = normalized(b), middle = low;
  ROLLED for (int i = 0; i < INSIDE_WRAP_BISECTIONS; ++i) {
    middle = normalized(low + high);
    const Float3 pull = normalized(a - radius * middle) + normalized(b - radius * middle);
    (sense * turning(middle, pull) > 0.0f ? low : high) = middle;
  }
  return {true, radius * middle, radius * middle, 0.0f};
}

// Round the site of `term`, with all points in the mechanism's coordinates.
SLOW_PATH Wrap wrap(const Mechanism& m, const Term& term, Float3 start, Float3 end) {
  const Placement obstacle = m.placed(term.site);
  const Float3 a = obstacle.to_local(start), b = obstacle.to_local(end);
  const Float3 side = term.side_site < 0 ? splat(0.0f) : obstacle.to_local(m.placed(term.side_site).position);
  const float radius = m.site(term.site).size.y;
  BasisT<float> plane{{0.0f, 1.0f, 0.0f}, {0.0f, 0.0f, 1.0f}, {1.0f, 0.0f, 0.0f}};
  if (m.site(term.site).shape != SiteShape::CYLINDER) {
    const Float3 x = normalized(a), normal = cross(x, normalized(b));
    const Float3 z = length_squared(normal) > REDUNDANT * REDUNDANT ? normalized(normal) : perpendicular(x);
    plane = {x, cross(z, x), z};
  }
  const auto flat = [&](Float3 point) { return Float3{dot(point, plane.x), dot(point, plane.y), 0.0f}; };
  if (min_of(length_squared(flat(a)), length_squared(flat(b))) <= square(radius)) return {};
  Wrap found = term.side_site >= 0 && length_squared(side) < square(radius)
                   ? wrap_inside(flat(a), flat(b), radius)
                   : wrap_circle(flat(a), flat(b), flat(side), radius);
  if (!found.touches) return found;
  // Along a cylinder the path rises evenly, as a straight line on its unrolled surface does.
  const float before = length(found.from - flat(a)), after = length(found.to - flat(b));
  const float slope = dot(b - a, plane.z) / (before + found.arc + after);
  found.from.z = dot(a, plane.z) + slope * before, found.to.z = dot(b, plane.z) - slope * after;
  return {true, obstacle.to_world(plane.to_world(found.from)), obstacle.to_world(plane.to_world(found.to)),
          found.arc * root(1.0f + square(slope))};
}
