// The support faces of convex cores: the polygon, segment or point that is most aligned with a direction.
#pragma once
#include "collision/narrow/core.cuh"

// Anticlockwise, seen from outside. A plane has no corners, but a point of it stands first.
struct Polygon {
  static constexpr int MAX_CORNERS = 24;  // a face with more is thinned out
  Vec3 normal;                            // zero for a point or a segment
  Int count;
  Vec3 corners[MAX_CORNERS + 1];  // the first comes again after the last
};

// Of the faces at a hull's support vertex, the one that lies flattest to the direction.
DEVICE VertexFaceLanes flattest_hull_face(const CoreLanes& core, Vec3 local, Mask lanes) {
  const Fields& f = core.f;
  const SpanLanes fan =
      gather(f.vertex_faces, support_indices(f, core.cell_towards(local), core.stretch * local, lanes));
  const Vec3 tilt = reciprocals(core.stretch);
  const Mask uneven = lanes && !(least(core.stretch) == greatest(core.stretch));
  Int flattest = fan.first;
  Real best = -INFINITE;
  for (int i = 0; any(lanes && fan.count > i); ++i) {
    const Int at = fan.first + min_of(Int(i), fan.count - 1);
    Vec3 normal = gather(f.vertex_face, at).normal;
    if (any(uneven)) normal = select(uneven, normalized(tilt * normal), normal);
    const Real alignment = dot(normal, local);
    flattest = select(alignment > best, at, flattest), best = max_of(alignment, best);
  }
  VertexFaceLanes face = gather(f.vertex_face, flattest);
  face.normal = normalized(tilt * face.normal);
  return face;
}

DEVICE void triangle_face(const CoreLanes& core, Vec3 direction, Polygon& face) {
  const Vec3 normal = core.triangle_normal();
  const Mask front = dot(normal, direction) >= 0.0f;
  face.normal = select(front, normal, -normal), face.count = 3;
  face.corners[0] = face.corners[3] = core.axes.x;
  face.corners[1] = select(front, core.axes.y, core.axes.z), face.corners[2] = select(front, core.axes.z, core.axes.y);
}

// The face, line or point that holds the support point and lies flattest to the direction. A cap is an octagon with a
// corner at the rim's farthest point.
SLOW_PATH void support_face(const CoreLanes& core, const Vec3& direction, Mask lanes, Polygon& face) {
  if (any(core.is(ShapeKind::TRIANGLE))) return triangle_face(core, direction, face);
  const Fields& f = core.f;
  const Vec3 local = core.axes.to_local(direction), half = core.half;
  const Mask boxes = lanes && core.is(ShapeKind::BOX), hulls = lanes && core.is(ShapeKind::HULL),
             cones = core.is(ShapeKind::CONE), rims = lanes && (core.is(ShapeKind::CYLINDER) || cones),
             planes = core.is(ShapeKind::PLANE);
  const Mask caps = rims && square(local.x) > square(local.y) + square(local.z) && !(cones && local.x >= 0.0f);
  const Real end = sign_of(local.x);

  Vec3 ends[2] = {half, -half}, normal = zero3(), around = zero3();
  if (any(rims)) {
    const Mask flat = caps && square(local.y) + square(local.z) < square(FLAT_CAP_SINE * local.x);
    around = core.rim_direction(select(flat, zero3(), local));
    ends[0] = select(rims, core.on_rim(1.0f, select(cones, zero3(), around)), ends[0]);
    ends[1] = select(rims, core.on_rim(-1.0f, around), ends[1]), normal.x = select(caps, end, normal.x);
  }
  if (const Mask ovals = lanes && core.is(ShapeKind::OVAL); any(ovals)) {
    UNROLL for (int i = 0; i < 2; ++i) ends[i] = select(ovals, core.on_oval(i ? -1.0f : 1.0f, local), ends[i]);
  }
  Int count = select(caps, Int(8), select(boxes, Int(4), select(ends[0].x == ends[1].x, 1, 2)));
  const Vec3 axis = dominant_axis(local), outwards = signs(local) * axis;
  const Vec3 u = next_axis(outwards) * half, v = next_axis(next_axis(axis)) * half;
  normal = select(boxes, outwards, normal);
  VertexFaceLanes on_hull{};
  if (any(hulls)) {
    on_hull = flattest_hull_face(core, local, hulls), normal = select(hulls, on_hull.normal, normal);
    count = select(hulls, min_of(on_hull.corner_count, Int(Polygon::MAX_CORNERS)), count);
  }
  face.normal = select(planes, half, core.axes.to_world(normal));
  face.count = count = select(lanes && !planes, count, Int(0));
  face.corners[0] = core.position;

  int i = 0;
  for (; any(count > i); ++i) {
    Vec3 corner = i ? ends[1] : ends[0];
    if (any(boxes)) corner = select(boxes, outwards * half + (i % 3 ? -u : u) + (i < 2 ? v : -v), corner);
    if (any(caps)) {
      constexpr float HALF_ROOT_2 = 0.70710678f;
      corner = select(caps, core.on_rim(end, around), corner);
      around = Real(HALF_ROOT_2) * Vec3{0.0f, around.y - end * around.z, around.z + end * around.y};
    }
    if (const Mask left = hulls && count > i; any(left)) {
      Int place = on_hull.corner + truncated(to_real(on_hull.corner_count * i) / to_real(max_of(count, Int(1))));
      place = on_hull.first_corner + select(place < on_hull.corner_count, place, place - on_hull.corner_count);
      const Int vertex = on_hull.first_vertex + gather(f.hull_corner, select(left, place, Int(0)));
      corner = select(hulls, core.stretch * gather(f.hull_vertex, select(left, vertex, Int(0))).position, corner);
    }
    face.corners[i] = select(count > i, core.to_world(corner), face.corners[0]);
  }
  face.corners[i] = face.corners[0];
}
