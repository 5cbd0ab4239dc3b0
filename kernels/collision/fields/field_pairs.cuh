// The narrow phase of a dynamic mesh, which is the pair's shape a here and has a distance field.
//
// Against another field, a plane, a box or an immovable mesh, ridges are tested against distances. Any other shape is
// convex and may be round, so it meets the mesh's own triangles. All points go through one reduction.
#pragma once
#include "collision/fields/ridges.cuh"
#include "collision/narrow/narrow_phase.cuh"

DEVICE FieldDistances field_of(const Fields& f, int shape, const Placed& placed) {
  return {f, shape, placed.position, basis_of(placed.rotation)};
}

DEVICE void collide_field_box(const Fields& f, const ScalarPair& pair, RidgeCollider& of_a, RidgeCollider& of_b) {
  const BoxDistances box{pair.b.position, pair.b.half_extents, basis_of(pair.b.rotation)};
  of_a.collide_baked(f, pair.shape_a, pair.a, box);
  const FieldDistances field = field_of(f, pair.shape_a, pair.a);
  Float3 axis{1.0f, 0.0f, 0.0f};
  for (int edge = 0; edge < 12; ++edge, axis = next_axis(axis)) {
    const Float3 u = (edge / 3 & 1 ? -1.0f : 1.0f) * next_axis(axis),
                 v = (edge / 6 ? -1.0f : 1.0f) * next_axis(next_axis(axis));
    const auto end = [&](Float3 way) { return box.position + box.axes.to_world(box.half * (u + v + way)); };
    of_b.collide_edge(field, end(-axis), end(axis), -box.axes.to_world(u), -box.axes.to_world(v));
  }
}

DEVICE void collide_field_mesh(const Fields& f, const ScalarPair& pair, RidgeCollider& of_a, RidgeCollider& of_b) {
  const Mesh& mesh = f.mesh[f.shape[pair.shape_b].asset];
  const FieldDistances field = field_of(f, pair.shape_a, pair.a);
  const BasisT<float> axes = basis_of(pair.b.rotation);
  const Float3 stretch = f.sizing[pair.shape_b].stretch;
  const auto vertex = [&](int i) {
    return pair.b.position + axes.to_world(stretch * f.mesh_vertex[mesh.first_vertex + i].position);
  };
  search_mesh(f, pair, pair.a.travel - pair.b.travel, reach_of(pair), [&](int index) {
    const Triangle& triangle = f.triangle[index];
    const TriangleDistances face(vertex(triangle.corners[0]), vertex(triangle.corners[1]), vertex(triangle.corners[2]),
                                 mesh.solid_up * axes.z);
    of_a.collide_baked(f, pair.shape_a, pair.a, face);
    ROLLED for (int i = 0; i < 3; ++i) {
      const Float3 start = face.corners[i], end = face.corners[(i + 1) % 3];
      Float3 next = face.inwards[i];
      if (triangle.wings[i] >= 0) {
        next = normalized(cross(cross(end - start, vertex(triangle.wings[i]) - start), end - start));
        // Of two triangles, only one has the edge. Meshes are two-sided, so a valley is a ridge too.
        const auto rank = [](Float3 way) { return dot(way, Float3{0.8f, 0.5f, 0.3f}); };
        if (length_squared(next + face.inwards[i]) < square(WING_SLOPE) ||
            rank(next) > rank(face.inwards[i]) + WING_SLOPE)
          continue;
      }
      of_b.collide_edge(field, start, end, face.inwards[i], next);
    }
  });
}

// A triangle offers its own normal even where it only leans over the convex shape, the pair's a. As on a ridge, such a
// point is dropped or takes the normal that is less in its way, unless it is a corner of that shape.
DEVICE void add_manifolds(const Fields& f, const ScalarPair& pair, const ManifoldLanes& manifolds, Mask lanes,
                          ContactPool& pool) {
  if (!any(lanes)) return;
  const CoreLanes core(f, pair.shape_a, gather(&pair.a, Int(0)), zero3());
  const Vec3 normal = manifolds.normal, top = core.support(normal, lanes);
  Polygon face;
  support_face(core, normal, lanes, face);
  ManifoldLanes kept = manifolds;
  Vec3 normals[POINTS];
  ROLLED for (int k = 0; k < POINTS; ++k) {
    const Vec3 point = manifolds.points[k];
    const auto aside = [&](Vec3 corner) { return length_squared(cross(corner - point, normal)); };
    Mask is_corner{};
    for (int i = 0; any(face.count > i); ++i)
      is_corner = is_corner || (face.count > i && aside(face.corners[i]) < square(SAME_POINT * pair.size));
    const Real behind = manifolds.gaps[k] + (pair.a.radius + pair.a.rest_offset + pair.b.rest_offset);
    const Real overhang = select(is_corner, Real(0.0f), dot(top - point, normal) + behind - pool.tolerance);
    kept.gaps[k] = select(overhang > MOST_TRIANGLE_LEAN * root(aside(top)), Real(INFINITE), kept.gaps[k]);
    const Mask yields = overhang > 0.0f && dot(face.normal, normal) > NEAR_PATCH_COSINE &&
                        dot(face.normal - normal, pool.travel_at(point)) > 0.0f;
    normals[k] = select(yields, face.normal, normal);
  }
  for_each_lane(lanes, lane_numbers(), [&](int i) {
    for (int k = 0; k < POINTS; ++k) {
      if (const float gap = lane(kept.gaps[k], i); gap < INFINITE)
        pool.add(of_lane(kept.points[k], i), of_lane(normals[k], i), gap);
    }
  });
}

SLOW_PATH void collide_field_convex(const Fields& f, const ScalarPair& pair, const TurningT<float, int>& own,
                                    ContactPool& pool) {
  // Once its centre is inside, triangles would hold it there.
  const FieldDistances field = field_of(f, pair.shape_a, pair.a);
  const Distance center = field(in_lanes(pair.b.position), zero3());
  if (const float depth = -lane(center.value, 0); depth > field.cell) {
    const Float3 normal = of_lane(center.normal, 0),
                 out = length_squared(normal) > 0.5f ? normal : Float3{0.0f, 0.0f, 1.0f};
    const float extent = pair.b.radius - dot(Core(f, pair.shape_b, pair.b, pair.b.position).support(-out), out);
    return pool.add(pair.b.position + depth * out, -out, -(depth + extent) - (pair.a.rest_offset + pair.b.rest_offset));
  }

  const ScalarPair turned{pair.b, pair.a, pair.shape_b, pair.shape_a, pair.margin, pair.size};
  const TurningT<float, int> turning{own.angle_b, own.angle_a, own.arm_b, own.arm_a, own.looks};
  int triangles[LANES] = {}, queued = 0;
  const auto flush = [&] {
    const Mask lanes = lane_numbers() < queued;
    const Int triangle = select(lanes, load_lanes(triangles), Int(triangles[0]));
    const ManifoldLanes manifolds = manifold_at_impact(
        gather(&turned, Int(0)), gather(&turning, Int(0)), lanes, lanes, FLAT_TANGENT_TRAVEL,
        [&](const ShapePair& now, Mask wanted) { return collide_triangle(f, now, triangle, {}, wanted); });
    add_manifolds(f, turned, manifolds, lanes && manifolds.count > 0, pool);
    queued = 0;
  };
  search_mesh(f, turned, pair.b.travel - pair.a.travel, reach_of(pair), [&](int triangle) {
    if (triangles[queued] = triangle; ++queued == LANES) flush();
  });
  if (queued) flush();
}

// Apart from the tests, so that on a GPU its patches and their stacks do not add up.
SLOW_PATH void store_pool(const Fields& f, int first, const ScalarPair& pair, Float3 origin, Float3 center,
                          float mid_step) {
  ContactPool& pool = pool_of(f, first);
  Manifold patches[FIELD_PARTS];
  const int count = make_patches(pool, pair, origin, patches);
  for (int i = 0; i < count; ++i) {
    Manifold& patch = patches[i];
    patch.mid_step = mid_step;
    if (!f.pair[first].swapped) continue;
    for (int k = 0; k < patch.count; ++k) patch.points[k] -= patch.gaps[k] * patch.normal;
    patch.normal = -patch.normal, patch.across = -patch.across;
  }
  assign_parts(f, first, patches, count, center, pool.radius);
}

// Fills the manifolds of all the parts of a pair, which follow the pair `first`.
SLOW_PATH void collide_field(const Fields& f, const Tile& tile, int first, ScalarPair pair,
                             const TurningT<float, int>& turning, float mid_step) {
  const Pair& own = f.pair[first];
  const int kind = f.shape[pair.shape_b].kind;
  const bool a_is_smaller =
      kind == ShapeKind::PLANE || length_squared(pair.a.half_extents) < length_squared(pair.b.half_extents);
  const Placed& smaller = a_is_smaller ? pair.a : pair.b;
  const Float3 origin = smaller.position;
  pair.a.position -= origin, pair.b.position -= origin;

  // The travel of two links of one robot is already that of the smaller as the other sees it.
  const ShapeMotion &a = f.shape_motion[tile.placed_of(pair.shape_a)],
                    &b = f.shape_motion[tile.placed_of(pair.shape_b)];
  const auto swing = [&](const ShapeMotion& motion, int shape) {
    return cross(motion.angular, origin - (motion.pivot - origin_of(f, tile, shape, own.world)));
  };
  Float3 travel = pair.a.travel - pair.b.travel;
  if (own.owner_a != own.owner_b) travel += tile.launch.dt * (swing(a, pair.shape_a) - swing(b, pair.shape_b));
  ContactPool& pool = pool_of(f, first);
  pool.count = pool.loaded_count = 0, pool.travel = travel, pool.turn = tile.launch.dt * (a.angular - b.angular);
  pool.radius = length(smaller.half_extents) + smaller.radius, pool.tolerance = CONTACT_TOLERANCE * pair.size;
  pool.motion = pair.margin + LEAST_FORESEEN_MOTION * pair.size;
  const Float3 center = (own.swapped ? b : a).pivot;
  for (int part = 0; part < FIELD_PARTS; ++part) {
    const int previous = f.pair[first + part].previous;
    for (int i = 0; previous >= 0 && i < POINTS && pool.loaded_count < FIELD_PARTS; ++i) {
      if (f.contact[previous].normal_forces[i] > 0.0f)
        pool.loaded[pool.loaded_count++] = (center - origin) + f.contact[previous].points[i];
    }
  }
  RidgeCollider of_a{pool, pair, true}, of_b{pool, pair, false};

  if (kind == ShapeKind::PLANE) {
    of_a.collide_baked(f, pair.shape_a, pair.a, PlaneDistances{pair.b.position, pair.b.half_extents});
  } else if (kind == ShapeKind::BOX) {
    collide_field_box(f, pair, of_a, of_b);
  } else if (has_field(f, pair.shape_b)) {
    of_a.collide_baked(f, pair.shape_a, pair.a, field_of(f, pair.shape_b, pair.b));
    of_b.collide_baked(f, pair.shape_b, pair.b, field_of(f, pair.shape_a, pair.a));
  } else if (kind == ShapeKind::MESH) {
    collide_field_mesh(f, pair, of_a, of_b);
  } else {
    collide_field_convex(f, pair, turning, pool);
  }

  if (kind == ShapeKind::BOX || kind == ShapeKind::MESH) {
    pool.thin(0, ContactPool::KEPT);
    const int kept = pool.count;
    of_b.march(field_of(f, pair.shape_a, pair.a), kept);
    if (has_field(f, pair.shape_b)) of_a.march(field_of(f, pair.shape_b, pair.b), kept);
  }
  store_pool(f, first, pair, origin, center, mid_step);
}

PAIRS_OF_KIND(field, FIELD)

// One pair at a time, since its ridges or triangles fill the lanes.
STAGE void collide_field_pairs(const Fields& f, const Tile& tile, int item) {
  const PlacedPair pair = placed_pairs(f, tile, batch_at(item, {item, item + 1}), PairKind::FIELD);
  collide_field(f, tile, lane(pair.index, 0), lane(pair.shapes, 0), lane(pair.turning, 0), lane(pair.mid_step.time, 0));
}
