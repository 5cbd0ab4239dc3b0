// The faces of a convex core, from which contact points are clipped. These work on one pair at a time.
#pragma once
#include "collide/core.cuh"

struct Polygon {
  static constexpr int MAX_CORNERS = 24;  // a face with more is thinned out
  Float3 normal;                          // zero for a point or a segment
  int count;
  Float3 corners[MAX_CORNERS];
};

struct Convex : CoreT<float, int> {
  using CoreT::CoreT;

  DEVICE bool is_round() const { return is_curved() || kind == ShapeKind::CYLINDER; }
  DEVICE bool is_curved() const { return kind <= ShapeKind::CAPSULE || kind == ShapeKind::OVAL; }
  // Some direction that belongs to the shape; for a flat one, its normal if that is known.
  DEVICE Float3 own_direction() const { return kind == ShapeKind::TRIANGLE ? triangle_normal() : axes.z; }

  // The face, line or point that holds the support point and lies flattest to the direction.
  SLOW_PATH void support_face(Float3 direction, Polygon& face) const {
    const Float3 local = axes.to_local(direction);
    const auto line = [&](Float3 start, Float3 end) {
      face.normal = splat(0.0f), face.count = start.x == end.x ? 1 : 2;
      face.corners[0] = to_world(start), face.corners[1] = to_world(end);
    };
    const bool faces_cap = square(local.x) > square(local.y) + square(local.z);
    switch (kind) {
      case ShapeKind::TRIANGLE:
        return triangle_face(direction, face);
      case ShapeKind::BOX:
        return box_face(local, face);
      case ShapeKind::HULL:
        return hull_face(local, face);
      case ShapeKind::CYLINDER:
        return faces_cap ? cap(local, face)
                         : line(on_rim(1.0f, rim_direction(local)), on_rim(-1.0f, rim_direction(local)));
      case ShapeKind::CONE:
        return faces_cap && local.x < 0.0f ? cap(local, face)
                                           : line({half.x, 0.0f, 0.0f}, on_rim(-1.0f, rim_direction(local)));
      case ShapeKind::OVAL:
        return line(on_oval(1.0f, local), on_oval(-1.0f, local));
      default:
        return line(half, -half);
    }
  }

 private:
  // An octagon with a corner at the rim's farthest point.
  DEVICE void cap(Float3 local, Polygon& face) const {
    constexpr float HALF_ROOT_2 = 0.70710678f;
    const float end = sign_of(local.x);
    const bool flat = square(local.y) + square(local.z) < square(FLAT_CAP_SINE * local.x);
    Float3 around = rim_direction(flat ? splat(0.0f) : local);
    face.normal = end * axes.x, face.count = 8;
    for (int i = 0; i < 8; ++i) {
      face.corners[i] = to_world(on_rim(end, around));
      around = HALF_ROOT_2 * Float3{0.0f, around.y - end * around.z, around.z + end * around.y};
    }
  }

  DEVICE void triangle_face(Float3 direction, Polygon& face) const {
    const Float3 normal = triangle_normal();
    const bool front = dot(normal, direction) >= 0.0f;
    face.normal = front ? normal : -normal, face.count = 3;
    face.corners[0] = axes.x, face.corners[1] = front ? axes.y : axes.z, face.corners[2] = front ? axes.z : axes.y;
  }

  DEVICE void box_face(Float3 local, Polygon& face) const {
    const Float3 axis = dominant_axis(local), outwards = signs(local) * axis, center = outwards * half;
    const Float3 u = next_axis(outwards) * half, v = next_axis(next_axis(axis)) * half;
    face.normal = axes.to_world(outwards), face.count = 4;
    face.corners[0] = to_world(center + u + v), face.corners[1] = to_world(center - u + v);
    face.corners[2] = to_world(center - u - v), face.corners[3] = to_world(center + u - v);
  }

  DEVICE void hull_face(Float3 local, Polygon& face) const {
    const Span fan = f.vertex_faces[support_vertex(f, cell_towards(local), stretch * local).index()];
    const Float3 tilt = reciprocals(stretch);
    const bool even = least(stretch) == greatest(stretch);
    int flattest = fan.first;
    float best_alignment = -INFINITE;
    for (int i = fan.first; i < fan.first + fan.count; ++i) {
      const Float3 normal = f.vertex_face[i].normal;
      const float alignment = dot(even ? normal : normalized(tilt * normal), local);
      flattest = alignment > best_alignment ? i : flattest, best_alignment = max_of(alignment, best_alignment);
    }
    const HullFace* best = f.hull_face + f.vertex_face[flattest].face;
    const int start = f.vertex_face[flattest].corner;
    face.normal = axes.to_world(normalized(tilt * best->normal));
    face.count = min_of(best->corner_count, Polygon::MAX_CORNERS);
    const Vertex* vertices = f.hull_vertex + f.hull[f.shape[shape].asset].first_vertex;
    for (int i = 0; i < face.count; ++i) {
      int corner = start + (face.count == best->corner_count ? i : i * best->corner_count / face.count);
      if (corner >= best->corner_count) corner -= best->corner_count;
      face.corners[i] = to_world(stretch * vertices[f.hull_corner[best->first_corner + corner]].position);
    }
  }
};
