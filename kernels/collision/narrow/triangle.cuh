// A convex shape against a two-sided triangle, by GJK and clipping. Normals outside an edge's Voronoi region are
// rejected as internal edges. That takes the "wings": the far vertices of the neighbouring triangles.
#pragma once
#include "collision/narrow/convex_pair.cuh"

// The mesh's vertices, relative to the position of shape a.
struct MeshVertices {
  const Vertex* vertices;
  Int first;
  Vec3 position;
  Basis axes;

  DEVICE MeshVertices(const Fields& f, const ShapePair& pair)
      : vertices(f.mesh_vertex),
        first(gather(f.mesh, gather(f.shape, pair.shape_b).asset).first_vertex),
        position(pair.b.position - pair.a.position),
        axes(basis_of(pair.b.rotation)) {
    const Vec3 stretch = gather(f.sizing, pair.shape_b).stretch;
    axes = {stretch.x * axes.x, stretch.y * axes.y, stretch.z * axes.z};
  }
  DEVICE Vec3 operator[](Int index) const { return position + axes.to_world(gather(vertices, first + index).position); }
};

// Whether the mesh can push along this normal. It cannot if the next triangle rises through the contact plane, or if
// the normal leans further than the mesh bends. Those would be bumps at internal edges.
DEVICE Mask is_exposed(const MeshVertices& vertices, const TriangleLanes& triangle, const CoreLanes& core, Vec3 front,
                       Vec3 normal) {
  const Vec3 corners[3] = {core.axes.x, core.axes.y, core.axes.z}, top = core.support(normal);
  const Real side = sign_of(dot(front, normal));
  Real bend = 0.0f;  // as a distance between unit normals
  Mask hidden{};
  UNROLL for (int i = 0; i < 3; ++i) {
    const Vec3 start = corners[i], end = corners[(i + 1) % 3];
    const Mask at_top = max_of(dot(start - top, normal), dot(end - top, normal)) >= -WING_SLOPE * length(end - start);
    const Mask winged = at_top && triangle.wings[i] >= 0;
    const Vec3 wing = vertices[max_of(triangle.wings[i], Int(0))] - top;
    hidden = hidden || (winged && dot(wing, normal) > WING_SLOPE * length(wing));
    const Real fold =
        select(side * dot(wing, front) < 0.0f, length(normalized(cross(wing, end - start)) - front), Real(0.0f));
    bend = select(at_top, max_of(bend, select(winged, fold, Real(2.0f))), bend);
  }
  return !hidden && length(side * normal - front) <= VERTEX_BEND * bend + WING_SLOPE;
}

// The planes on which the shape touched the mesh in the last step. A part that did not has no normal.
template <class R, class I> struct PreviousPlanesT {
  Vec3T<R> normals[MESH_PARTS];
  R levels[MESH_PARTS];  // along the normals, from the mesh's position
};
using PreviousPlanes = PreviousPlanesT<Real, Int>;

// Whether it was on this side of this face. A thin shape that has sunk in past its middle has not changed sides.
DEVICE Mask was_on(const PreviousPlanes& previous, Vec3 normal, Vec3 corner, const ShapePair& pair) {
  const Vec3 foot = dot(corner, normal) * normal + (pair.a.position - pair.b.position);
  const Real tolerance = SAME_PLANE_TOLERANCE * (least(pair.a.half_extents) + pair.a.radius + SAME_POINT * pair.size);
  Mask found{};
  UNROLL for (int i = 0; i < MESH_PARTS; ++i) {
    found = found || (dot(previous.normals[i], normal) > SAME_PATCH_COSINE &&
                      magnitude(dot(previous.normals[i], foot) - previous.levels[i]) < tolerance);
  }
  return found;
}

// Whether a point is further inside each edge than `depth`, as seen along the normal.
DEVICE Mask is_over(const CoreLanes& triangle, Vec3 front, Vec3 point, Real depth) {
  const Vec3 corners[3] = {triangle.axes.x, triangle.axes.y, triangle.axes.z};
  const auto is_within = [&](int i) {
    const Vec3 inwards = cross(front, corners[(i + 1) % 3] - corners[i]);
    return dot(point - corners[i], inwards) > depth * length(inwards);
  };
  return is_within(0) && is_within(1) && is_within(2);
}

DEVICE ContactPoints collide_cores(const CoreLanes& a, const CoreLanes& b, const ShapePair& pair,
                                   const MeshVertices& vertices, const TriangleLanes& triangle,
                                   const PreviousPlanes& previous, Mask lanes) {
  const Vec3 front = b.triangle_normal(), normal = select(dot(front, b.axes.x) > 0.0f, -front, front);
  const Vec3 deepest = a.support(-normal, lanes);
  const Real height = dot(deepest - b.axes.x, normal), far = far_of(pair);
  ClosestFeatures along{normal, height, deepest, Mask{}};
  if (!any(lanes = lanes && height < far)) return without_points(along, pair);

  const Mask sunk = lanes && was_on(previous, -normal, b.axes.x, pair);
  if (any(sunk)) take_normal(along, sunk, -normal, dot(b.axes.x - a.support(normal, sunk), normal));
  // With its lowest point over the face, a shape needs no search.
  along.has_witness = lanes && !sunk && is_over(b, front, deepest, max_of(-height, Real(0.0f)));
  const Mask beside = lanes && !sunk && !along.has_witness;
  if (!any(beside)) return clip_faces(a, b, along, pair, lanes);

  ClosestFeatures near = nearest_features(a, b, pair, beside);
  const Mask close = beside && near.distance < far;
  const Mask exposed = any(close) ? close && is_exposed(vertices, triangle, b, front, near.normal) : close;
  if (any(exposed)) refine_normal(a, b, near, pair, exposed);
  take_normal(along, exposed, near.normal, near.distance);
  along.witness = select(exposed, near.witness, along.witness), along.has_witness = along.has_witness || exposed;
  lanes = (lanes && !beside) || close;
  ContactPoints contacts = any(lanes) ? clip_faces(a, b, along, pair, lanes) : without_points(along, pair);

  // What lies over the face still counts, unless the shape is far below it: then it is beside the mesh, not on it.
  const Real floor = min_of(near.distance - pair.a.radius, Real(0.0f)) - INNER_EDGE_DEPTH * pair.size;
  const Mask hidden = beside && !exposed, off_it = hidden && !was_on(previous, normal, b.axes.x, pair);
  Mask empty = hidden;
  UNROLL for (int i = 0; i < 4; ++i) {
    contacts.gaps[i] = select(off_it && contacts.gaps[i] < floor, Real(INFINITE), contacts.gaps[i]);
    empty = empty && !(contacts.gaps[i] < INFINITE);
  }
  contacts.normal = select(empty, near.normal, contacts.normal);
  contacts.distance = select(empty, near.distance - pair.a.radius, contacts.distance);
  return contacts;
}

// A flat face that slides over the top of a wall barely overlaps the wall's side. That is no hit: it passes the edge.
DEVICE void pass_grazed_edges(const CoreLanes& a, const CoreLanes& b, const ShapePair& pair, Mask lanes,
                              ContactPoints& contacts) {
  const Vec3 front = b.triangle_normal(), corners[3] = {b.axes.x, b.axes.y, b.axes.z};
  lanes = lanes && magnitude(dot(contacts.normal, front)) > SAME_PATCH_COSINE && contacts.distance < pair.margin;
  UNROLL for (int i = 0; i < 3; ++i) {
    const Vec3 outwards = normalized(cross(corners[(i + 1) % 3] - corners[i], front));
    const Mask beyond = lanes && dot(corners[i], outwards) < 0.0f;
    if (!any(beyond)) continue;
    const Real distance = dot(a.support(-outwards, beyond) - corners[i], outwards);
    const Mask grazes = beyond && distance > -GRAZE * pair.size;
    contacts.normal = select(grazes, outwards, contacts.normal),
    contacts.distance = select(grazes, distance, contacts.distance);
    UNROLL for (int k = 0; k < 4; ++k) contacts.gaps[k] = select(grazes, Real(INFINITE), contacts.gaps[k]);
    lanes = lanes && !grazes;
  }
}

// The distance is a true bound along the normal even where the triangle offers no points.
SLOW_PATH ContactPoints collide_triangle(const Fields& f, const ShapePair& pair, const Int& index,
                                         const PreviousPlanes& previous, Mask lanes) {
  const MeshVertices vertices(f, pair);
  const TriangleLanes triangle = gather(f.triangle, index);
  const CoreLanes a(f, pair.shape_a, pair.a, pair.a.position);
  const CoreLanes b(f, vertices[triangle.corners[0]], vertices[triangle.corners[1]], vertices[triangle.corners[2]]);
  ContactPoints contacts = collide_cores(a, b, pair, vertices, triangle, previous, lanes);
  if (any(lanes = lanes && pair.a.radius == 0.0f)) pass_grazed_edges(a, b, pair, lanes, contacts);
  return contacts;
}
