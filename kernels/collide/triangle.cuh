// A convex shape against one triangle of a mesh, from either side.
#pragma once
#include "collide/convex_pair.cuh"
#include "stages/search.cuh"

// Visits the triangles of the pair's shape b that come within `margin` of shape a while it moves by `travel`.
template <class Visit>
DEVICE void search_mesh(const Fields& f, const ScalarPair& pair, Float3 travel, float margin, Visit visit) {
  const Mesh& mesh = f.mesh[f.shape[pair.shape_b].asset];
  const QuatT<float> to_mesh = inverse(pair.b.rotation);
  const Float3 way = 0.5f * rotate(to_mesh, travel), middle = rotate(to_mesh, pair.a.position - pair.b.position) + way;
  const Float3 extent = basis_of(to_mesh * pair.a.rotation).extent_of(pair.a.half_extents) +
                        splat(pair.a.radius + margin) + magnitudes(way);
  const Float3 stretch = f.sizing[pair.shape_b].stretch, shrink = reciprocals(stretch);
  const BoundsArray bounds = triangle_bounds(f);
  const float radius = length(pair.a.half_extents) + pair.a.radius + margin,
              along_way = 1.0f / max_of(length_squared(way), TINY);
  search_tree(bounds, mesh.first_node, mesh.triangle_count,
              BoundsQuery{shrink * (middle - extent), shrink * (middle + extent), splat(0.0f)}, [&](int leaf) {
                // The box round a long, slanting way holds many triangles that the way passes by.
                const Float3 low = stretch * bounds.corner(0, mesh.first_node + leaf),
                             high = stretch * bounds.corner(3, mesh.first_node + leaf);
                const Float3 offset = 0.5f * (low + high) - middle,
                             aside = offset - clamp(dot(offset, way) * along_way, -1.0f, 1.0f) * way;
                if (length(aside) <= radius + 0.5f * length(high - low)) visit(mesh.first_triangle + leaf);
              });
}

// The mesh's vertices, relative to the position of shape a.
struct MeshVertices {
  const Vertex* vertices;
  Float3 position;
  BasisT<float> axes;

  DEVICE MeshVertices(const Fields& f, const ScalarPair& pair)
      : vertices(f.mesh_vertex + f.mesh[f.shape[pair.shape_b].asset].first_vertex),
        position(pair.b.position - pair.a.position),
        axes(basis_of(pair.b.rotation)) {
    const Float3 stretch = f.sizing[pair.shape_b].stretch;
    axes = {stretch.x * axes.x, stretch.y * axes.y, stretch.z * axes.z};
  }
  DEVICE Float3 operator[](int index) const { return position + axes.to_world(vertices[index].position); }
};

// Whether the mesh could really push this way. It cannot if the next triangle rises through the plane of contact, nor
// further from the face's normal than the mesh bends: those are the bumps that a shape would feel at inner edges.
DEVICE bool is_exposed(const MeshVertices& vertices, const Triangle& triangle, const Convex& core, Float3 normal) {
  const Float3 corners[3] = {core.axes.x, core.axes.y, core.axes.z}, top = core.support(normal);
  const Float3 front = core.triangle_normal();
  const float side = sign_of(dot(front, normal));
  float bend = 0.0f;  // as a distance between unit normals
  for (int i = 0; i < 3; ++i) {
    const Float3 start = corners[i], end = corners[(i + 1) % 3];
    if (max_of(dot(start - top, normal), dot(end - top, normal)) < -WING_SLOPE * length(end - start)) continue;
    if (triangle.wings[i] < 0) {
      bend = 2.0f;
      continue;
    }
    const Float3 wing = vertices[triangle.wings[i]] - top;
    if (dot(wing, normal) > WING_SLOPE * length(wing)) return false;
    if (side * dot(wing, front) < 0.0f) bend = max_of(bend, length(normalized(cross(wing, end - start)) - front));
  }
  return length(side * normal - front) <= VERTEX_BEND * bend + WING_SLOPE;
}

// The planes on which the shape touched the mesh in the last step.
struct Footing {
  Float3 normals[MESH_PARTS];
  float levels[MESH_PARTS];  // along the normals, from the mesh's position
  int count;

  // Whether it was on this side of this face. A thin shape that has sunk in past its middle has not changed sides.
  DEVICE bool was_on(Float3 normal, Float3 corner, const ScalarPair& pair) const {
    const Float3 foot = dot(corner, normal) * normal + (pair.a.position - pair.b.position);
    const float tolerance = FOOTING_TOLERANCE * (least(pair.a.half_extents) + pair.a.radius + SAME_POINT * pair.size);
    for (int i = 0; i < count; ++i) {
      if (dot(normals[i], normal) > SAME_PATCH_COSINE && magnitude(dot(normals[i], foot) - levels[i]) < tolerance)
        return true;
    }
    return false;
  }
};

// The distance and normal are the triangle's true ones even where it offers no points.
SLOW_PATH ScalarTouch collide_triangle(const Fields& f, const ScalarPair& pair, int index, const Footing& footing) {
  const MeshVertices vertices(f, pair);
  const Triangle& triangle = f.triangle[index];
  const Convex a(f, pair.shape_a, pair.a, pair.a.position);
  const Convex b(f, vertices[triangle.corners[0]], vertices[triangle.corners[1]], vertices[triangle.corners[2]]);
  const auto side = [&](Float3 normal) { return Separation{normal, dot(a.support(-normal) - b.axes.x, normal)}; };
  const Separation face = side(dot(b.triangle_normal(), b.axes.x) > 0.0f ? -b.triangle_normal() : b.triangle_normal());
  if (!(face.distance - pair.a.radius < pair.margin)) return without_points(face, pair);
  if (footing.was_on(-face.normal, b.axes.x, pair)) return touch_along(a, b, side(-face.normal), nullptr, pair);

  const Nearness near = nearness_of(a, b, pair);
  if (is_exposed(vertices, triangle, b, near.best.normal)) return touch_near(a, b, near, pair);
  // What lies over the face still counts, unless the shape is far below it: then it is beside the mesh, not on it.
  const float floor = footing.was_on(face.normal, b.axes.x, pair)
                          ? -INFINITE
                          : min_of(near.best.distance - pair.a.radius, 0.0f) - INNER_EDGE_DEPTH * pair.size;
  ScalarTouch over_face = touch_along(a, b, face, nullptr, pair);
  bool has_points = false;
  for (float& gap : over_face.gaps) {
    if (gap < floor) gap = INFINITE;
    has_points |= gap < INFINITE;
  }
  return has_points ? over_face : without_points(near.best, pair);
}
