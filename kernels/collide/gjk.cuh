// The distance between two convex cores (Gilbert, Johnson and Keerthi): the point of their difference a - b that is
// nearest to the origin, approached through simplices of its vertices.
#pragma once
#include "collide/convex.cuh"

struct Simplex {
  Float3 vertices[4];  // of a - b
  Float3 on_a[4];
  int count;
};

// The nearest point of part of a simplex. Vertices that it does not need have no weight.
struct Nearest {
  Float3 point;
  float weights[4];
};

DEVICE const Nearest& nearer(const Nearest& a, const Nearest& b) {
  return length_squared(b.point) < length_squared(a.point) ? b : a;
}

// The points are projections, not weighted sums, which would tilt a short distance between large shapes.
DEVICE Nearest nearest_on_edge(const Simplex& simplex, int i, int j) {
  const Float3 a = simplex.vertices[i], b = simplex.vertices[j], edge = b - a;
  const float squared = max_of(length_squared(edge), TINY), t = clamp(-dot(a, edge) / squared, 0.0f, 1.0f);
  Nearest nearest{t == 0.0f ? a : t == 1.0f ? b : (1.0f / squared) * cross(cross(edge, a), edge), {}};
  nearest.weights[i] = 1.0f - t, nearest.weights[j] = t;
  return nearest;
}

SLOW_PATH Nearest nearest_on_triangle(const Simplex& simplex, int i, int j, int k) {
  const Float3 a = simplex.vertices[i], b = simplex.vertices[j], c = simplex.vertices[k];
  const Float3 normal = normalized(cross(b - a, c - a));
  const float wa = dot(cross(b, c - b), normal), wb = dot(cross(c, a - c), normal), wc = dot(cross(a, b - a), normal);
  if (!(wa > 0.0f && wb > 0.0f && wc > 0.0f)) {
    return nearer(nearer(nearest_on_edge(simplex, i, j), nearest_on_edge(simplex, j, k)),
                  nearest_on_edge(simplex, k, i));
  }
  Nearest nearest{dot(a, normal) * normal, {}};
  const float scale = 1.0f / (wa + wb + wc);
  nearest.weights[i] = wa * scale, nearest.weights[j] = wb * scale, nearest.weights[k] = wc * scale;
  return nearest;
}

// The origin is known to lie on the last vertex's side of the other three.
DEVICE Nearest nearest_on_tetrahedron(const Simplex& simplex) {
  Nearest nearest{splat(1.0e18f), {}}, inside{splat(0.0f), {0.0f, 0.0f, 0.0f, 1.0f}};
  bool encloses = true;
  const Float3 tip = simplex.vertices[3];
  for (int i = 0; i < 3; ++i) {
    const int j = (i + 1) % 3, k = (i + 2) % 3;
    const Float3 normal = cross(simplex.vertices[j] - tip, simplex.vertices[k] - tip);
    inside.weights[i] = -dot(tip, normal) / dot(simplex.vertices[i] - tip, normal);
    inside.weights[3] -= inside.weights[i];
    encloses &= inside.weights[i] >= 0.0f;
    nearest = nearer(nearest, nearest_on_triangle(simplex, j, k, 3));
  }
  return encloses && inside.weights[3] >= 0.0f ? inside : nearest;
}

struct Approach {
  Float3 apart;  // from b to a; shorter than the precision if the cores overlap
  Float3 on_a;
};

template <class Core>
DEVICE Approach closest_approach(const Convex& a, const Core& b, float precision, Simplex& simplex) {
  Approach approach{a.position - b.position, a.position};
  simplex.count = 0;
  for (int iteration = 0; iteration < MAX_CONVEX_ITERATIONS; ++iteration) {
    const Float3 on_a = a.support(-approach.apart), vertex = on_a - b.support(approach.apart);
    const float squared = length_squared(approach.apart);
    if (iteration && squared - dot(approach.apart, vertex) <= precision * root(squared)) break;
    simplex.vertices[simplex.count] = vertex, simplex.on_a[simplex.count] = on_a;
    const int count = simplex.count + 1;
    const Nearest nearest = count == 1   ? Nearest{vertex, {1.0f}}
                            : count == 2 ? nearest_on_edge(simplex, 0, 1)
                            : count == 3 ? nearest_on_triangle(simplex, 0, 1, 2)
                                         : nearest_on_tetrahedron(simplex);
    if (iteration && !(length_squared(nearest.point) < squared)) break;  // rounding has the last word
    approach = {nearest.point, splat(0.0f)};
    simplex.count = 0;
    for (int i = 0; i < count; ++i) {
      if (!(nearest.weights[i] > 0.0f)) continue;
      approach.on_a += nearest.weights[i] * simplex.on_a[i];
      simplex.vertices[simplex.count] = simplex.vertices[i], simplex.on_a[simplex.count++] = simplex.on_a[i];
    }
    if (length_squared(approach.apart) <= precision * precision) break;
  }
  return approach;
}
