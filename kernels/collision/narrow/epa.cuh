// Penetration depth by the expanding polytope algorithm, EPA (van den Bergen 2001). It grows a polytope inside the
// Minkowski difference a - b, until its face nearest to the origin is a face of that difference.
#pragma once
#include "collision/narrow/gjk.cuh"

template <class R, class I> struct SeparationT {
  Vec3T<R> normal;  // from b to a
  R distance;
};
using Separation = SeparationT<float, int>;

// Some direction that belongs to the shape; for a flat one, its normal if that is known.
DEVICE Float3 own_direction(const Core& core) {
  return core.kind == ShapeKind::TRIANGLE ? core.triangle_normal() : core.axes.z;
}

DEVICE Float3 difference_support(const Core& a, const Core& b, Float3 direction) {
  return a.support(direction) - b.support(-direction);
}

DEVICE Separation separation_along(const Core& a, const Core& b, Float3 normal) {
  return {normal, dot(difference_support(a, b, -normal), normal)};
}

struct Polytope {
  static constexpr int MAX_VERTICES = 40, MAX_FACES = 2 * MAX_VERTICES - 4;
  struct Face {
    Float3 normal;
    float distance;
    byte corners[3];
  };
  Float3 vertices[MAX_VERTICES];
  Face faces[MAX_FACES];
  int vertex_count, face_count;

  DEVICE void add_face(int i, int j, int k) {
    const Float3 across = cross(vertices[j] - vertices[i], vertices[k] - vertices[i]), normal = normalized(across);
    // A face without area is kept, to keep the surface closed, but never chosen.
    const float distance = length_squared(across) > TINY ? dot(normal, vertices[i]) : INFINITE;
    faces[face_count++] = {normal, distance, {byte(i), byte(j), byte(k)}};
  }

  DEVICE const Face& nearest_face() const {
    int nearest = 0;
    for (int i = 1; i < face_count; ++i) nearest = faces[i].distance < faces[nearest].distance ? i : nearest;
    return faces[nearest];
  }

  // Replaces the faces that the vertex sees with a cone to their rim. Fails if that would not fit.
  DEVICE bool add_vertex(Float3 vertex, float flatness) {
    if (vertex_count == MAX_VERTICES) return false;
    uint64 edges_from[MAX_VERTICES] = {};
    for (int i = face_count - 1; i >= 0; --i) {
      const Face& face = faces[i];
      if (dot(face.normal, vertex) - face.distance <= flatness) continue;
      for (int k = 0; k < 3; ++k) edges_from[face.corners[k]] |= uint64(1) << face.corners[(k + 1) % 3];
      faces[i] = faces[--face_count];
    }
    vertices[vertex_count] = vertex;
    for (int from = 0; from < vertex_count; ++from) {
      for (int to = 0; to < vertex_count && edges_from[from] >> to; ++to) {
        if (!(edges_from[from] >> to & 1) || edges_from[to] >> from & 1) continue;
        if (face_count == MAX_FACES) return false;
        add_face(from, to, vertex_count);
      }
    }
    ++vertex_count;
    return face_count > 0;
  }
};

SLOW_PATH Separation shallowest_overlap(const Core& a, const Core& b, const Simplex& simplex, float precision) {
  Polytope polytope;
  Float3* v = polytope.vertices;
  int count = 0;
  for (int i = 0; i < 4; ++i) {
    if (simplex.weights[i] > 0.0f) v[count++] = simplex.vertices[i];
  }
  // Cores that only just touch leave less than a tetrahedron. Complete it, unless the difference itself is flat.
  for (; count < 4; ++count) {
    const Float3 direction = count <= 1   ? own_direction(b)
                             : count == 2 ? perpendicular(normalized(v[1] - v[0]))
                                          : normalized(cross(v[1] - v[0], v[2] - v[0]));
    const Float3 up = difference_support(a, b, direction), down = difference_support(a, b, -direction);
    const float above = dot(up, direction), below = -dot(down, direction);
    if (min_of(above, below) <= precision) return separation_along(a, b, above < below ? -direction : direction);
    v[count] = above > below ? up : down;
  }
  const int second = dot(cross(v[1] - v[0], v[2] - v[0]), v[3] - v[0]) < 0.0f ? 1 : 2, third = 3 - second;
  polytope.vertex_count = 4, polytope.face_count = 0;
  polytope.add_face(0, second, third), polytope.add_face(0, 3, second);
  polytope.add_face(second, 3, third), polytope.add_face(third, 3, 0);

  // Every face that is tried gives a true separation along its normal, so stopping early still has a sound answer.
  Separation best{own_direction(b), -INFINITE};
  for (;;) {
    const Polytope::Face& face = polytope.nearest_face();
    if (!(face.distance < INFINITE)) break;
    const Float3 vertex = difference_support(a, b, face.normal);
    const float depth = dot(vertex, face.normal);
    if (-depth > best.distance) best = {-face.normal, -depth};
    if (!(depth - face.distance > precision) || !polytope.add_vertex(vertex, 0.1f * precision)) break;
  }
  return best.distance > -INFINITE ? best : separation_along(a, b, best.normal);
}
