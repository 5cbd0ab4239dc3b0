// Any convex shape, as the general algorithms see it: a core, which is a polyhedron, a segment or a point, grown by a
// radius. These work on one pair at a time.
#pragma once
#include "collide/touch.cuh"

struct Polygon {
  static constexpr int MAX_CORNERS = 24;  // a face with more is thinned out
  Float3 normal;                          // zero for a point or a segment
  int count;
  Float3 corners[MAX_CORNERS];
};

struct Convex {
  const Fields& f;
  int kind;
  Hull hull;
  Float3 position, half;
  BasisT<float> axes;

  DEVICE Convex(const Fields& fields, int shape, const Placed& placed, Float3 origin)
      : f(fields),
        kind(f.shape[shape].kind),
        hull(kind == ShapeKind::HULL ? f.hull[f.shape[shape].hull] : Hull{}),
        position(placed.position - origin),
        half(placed.half_extents),
        axes(basis_of(placed.rotation)) {}

  DEVICE Float3 to_world(Float3 local) const { return position + axes.to_world(local); }
  DEVICE Float3 vertex(int index) const { return f.hull_vertex[hull.first_vertex + index].position; }

  DEVICE int farthest_vertex(Float3 local) const {
    int best = 0;
    float farthest = -INFINITE;
    for (int i = 0; i < hull.vertex_count; ++i) {
      const float along = dot(vertex(i), local);
      if (along > farthest) best = i, farthest = along;
    }
    return best;
  }

  // The core's farthest point in a direction.
  DEVICE Float3 support(Float3 direction) const {
    const Float3 local = axes.to_local(direction);
    return to_world(kind == ShapeKind::HULL ? vertex(farthest_vertex(local)) : signs(local) * half);
  }

  // The face that holds that point and lies flattest to the direction.
  DEVICE void support_face(Float3 direction, Polygon& face) const {
    const Float3 local = axes.to_local(direction);
    if (kind == ShapeKind::HULL) return hull_face(local, face);
    if (kind != ShapeKind::BOX) {
      face.normal = splat(0.0f), face.count = kind == ShapeKind::CAPSULE ? 2 : 1;
      face.corners[0] = to_world(half), face.corners[1] = to_world(-half);
      return;
    }
    const Float3 axis = dominant_axis(local), outwards = signs(local) * axis, center = outwards * half;
    const Float3 u = next_axis(outwards) * half, v = next_axis(next_axis(axis)) * half;
    face.normal = axes.to_world(outwards), face.count = 4;
    face.corners[0] = to_world(center + u + v), face.corners[1] = to_world(center - u + v);
    face.corners[2] = to_world(center - u - v), face.corners[3] = to_world(center + u - v);
  }

 private:
  DEVICE void hull_face(Float3 local, Polygon& face) const {
    const int tip = farthest_vertex(local);
    const HullFace* best = f.hull_face + hull.first_face;
    float flattest = -INFINITE;
    int start = 0;
    for (int i = 0; i < hull.face_count; ++i) {
      const HullFace& other = f.hull_face[hull.first_face + i];
      const float alignment = dot(other.normal, local);
      for (int k = 0; alignment > flattest && k < other.corner_count; ++k) {
        if (f.hull_corner[other.first_corner + k] == tip) best = &other, flattest = alignment, start = k;
      }
    }
    face.normal = axes.to_world(best->normal), face.count = min_of(best->corner_count, Polygon::MAX_CORNERS);
    for (int i = 0; i < face.count; ++i) {
      const int corner = (start + i * best->corner_count / face.count) % best->corner_count;
      face.corners[i] = to_world(vertex(f.hull_corner[best->first_corner + corner]));
    }
  }
};
