// The narrow phase of a dynamic mesh, which is the pair's shape a here and has a distance field.
//
// Against another field, a plane, a larger box or an immovable mesh, ridges are tested against distances. Any other
// shape is convex and may be round, so it meets the mesh's own triangles. All points go through one reduction.
#pragma once
#include "collision/fields/ridges.cuh"
#include "collision/narrow/narrow_phase.cuh"

DEVICE FieldDistances field_of(const Fields& f, int shape, const Placed& placed) {
  return {f, shape, placed.position, basis_of(placed.rotation)};
}

// Where two solids overlap deeply, each one's ridges are nearest to the far side of the other, and would hold them
// together. The point between their centres parts them instead, if it is in both.
template <class Other>
DEVICE bool part_solids(const ScalarPair& pair, const FieldDistances& a, const Other& b, ContactPool& pool) {
  const Float3 between = 0.5f * (pair.a.position + pair.b.position), apart = pair.a.position - pair.b.position;
  const Distance in_a = a(in_lanes(between), zero3()), in_b = b(in_lanes(between), zero3());
  const float depth = -lane(in_a.value + in_b.value, 0);
  if (!(lane(max_of(in_a.value, in_b.value), 0) < -0.5f * DEEP_OVERLAP * a.cell)) return false;
  const Float3 own = of_lane(in_b.normal - in_a.normal, 0);
  const Float3 normal = length_squared(own) > 1.0f ? own : length(apart) > a.cell ? apart : Float3{0.0f, 0.0f, 1.0f};
  return pool.add(between, normalized(normal), -depth - (pair.a.rest_offset + pair.b.rest_offset)), true;
}

DEVICE void collide_field_box(const Fields& f, const ScalarPair& pair, RidgeCollider& of_a, RidgeCollider& of_b) {
  const BoxDistances box{pair.b.position, pair.b.half_extents, basis_of(pair.b.rotation)};
  const FieldDistances field = field_of(f, pair.shape_a, pair.a);
  if (part_solids(pair, field, box, of_a.pool)) return;
  of_a.collide_baked(f, pair.shape_a, pair.a, box);
  Float3 axis{1.0f, 0.0f, 0.0f};
  for (int edge = 0; edge < 12; ++edge, axis = next_axis(axis)) {
    const Float3 u = (edge / 3 & 1 ? -1.0f : 1.0f) * next_axis(axis),
                 v = (edge / 6 ? -1.0f : 1.0f) * next_axis(next_axis(axis));
    const auto end = [&](Float3 way) { return box.position + box.axes.to_world(box.half * (u + v + way)); };
    of_b.collide_edge(field, end(-axis), end(axis), -box.axes.to_world(u), -box.axes.to_world(v));
  }
}

DEVICE void collide_field_mesh(const Fields& f, int first, const ScalarPair& pair, RidgeCollider& of_a,
                               RidgeCollider& of_b) {
  const Mesh& mesh = f.mesh[f.shape[pair.shape_b].asset];
  const FieldDistances field = field_of(f, pair.shape_a, pair.a);
  const BasisT<float> axes = basis_of(pair.b.rotation);
  const Float3 stretch = f.sizing[pair.shape_b].stretch;
  const auto vertex = [&](int i) {
    return pair.b.position + axes.to_world(stretch * f.mesh_vertex[mesh.first_vertex + i].position);
  };
  const Float3 up = mesh.solid_up * axes.z;
  const Penetration under = height_field_penetration(f, pair);
  const Float3 way = under.depth > 0.0f ? (under.depth / dot(under.normal, up) + of_a.pool.radius) * up
                                        : pair.a.travel - pair.b.travel;
  search_mesh(f, pair, way, reach_of(pair), [&](int index) {
    const Triangle& triangle = f.triangle[index];
    TriangleDistances face(field, vertex(triangle.corners[0]), vertex(triangle.corners[1]), vertex(triangle.corners[2]),
                           up);
    for (int part = 0; part < FIELD_PARTS && !face.was_in_front && !face.is_solid(); ++part) {
      if (f.pair[first + part].previous < 0) continue;
      const Contact& last = f.contact[f.pair[first + part].previous];
      const float cosine = dot(last.normal, face.normal);
      face.was_in_front = magnitude(cosine) > SAME_PATCH_COSINE &&
                          magnitude(dot(face.corners[0] - pair.b.position, last.normal) - last.level) < pair.size;
      if (face.was_in_front) face.normal = sign_of(cosine) * face.normal;
    }
    of_a.collide_baked(f, pair.shape_a, pair.a, face);
    ROLLED for (int i = 0; i < 3; ++i) {
      const Float3 start = face.corners[i], end = face.corners[(i + 1) % 3];
      const Float3 inwards = face.inwards(i, face.normal);
      Float3 next = inwards;
      if (triangle.wings[i] >= 0) {
        next = normalized(cross(cross(end - start, vertex(triangle.wings[i]) - start), end - start));
        // Of two triangles, only one has the edge. Meshes are two-sided, so a valley is a ridge too.
        const auto rank = [](Float3 way) { return dot(way, Float3{0.8f, 0.5f, 0.3f}); };
        if (length_squared(next + inwards) < square(WING_SLOPE) || rank(next) > rank(inwards) + WING_SLOPE) continue;
      }
      of_b.collide_edge(field, start, end, inwards, next);
    }
  });
  of_a.pool.make_way_out(pair.size);
}

// A triangle offers its own normal even where it only leans over the convex shape, the pair's a. As on a ridge, such a
// point is dropped or takes the normal that is less in its way, unless it is a corner of that shape. `swing` is
// how far turning may have moved a point by the time for which the manifolds were found.
DEVICE void add_manifolds(const Fields& f, const ScalarPair& pair, const ManifoldLanes& manifolds, Mask lanes,
                          float swing, ContactPool& pool) {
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
    const Real overhang = select(is_corner, Real(0.0f), dot(top - point, normal) + behind - (pool.tolerance + swing));
    kept.gaps[k] = select(overhang > MOST_TRIANGLE_LEAN * root(aside(top)), Real(INFINITE), kept.gaps[k]);
    const Mask yields = overhang > 0.0f && dot(face.normal, normal) > NEAR_PATCH_COSINE &&
                        dot(face.normal - normal, pool.travel_at(point)) > 0.0f;
    normals[k] = select(yields, face.normal, normal);
  }
  for_each_lane(lanes, [&](int i) {
    for (int k = 0; k < POINTS; ++k) {
      if (const float gap = lane(kept.gaps[k], i); gap < INFINITE)
        pool.add(of_lane(kept.points[k], i), of_lane(normals[k], i), gap);
    }
  });
}

SLOW_PATH void collide_field_convex(const Fields& f, int first, const ScalarPair& pair, const TurningT<float, int>& own,
                                    ContactPool& pool) {
  // Once its centre is inside, triangles would hold it there.
  const FieldDistances field = field_of(f, pair.shape_a, pair.a);
  const Distance center = field(in_lanes(pair.b.position), zero3());
  const float depth = -lane(center.value, 0);
  const auto is_in_skin = [&] {  // which a sheet has on both sides of its triangles
    const Vec3 beyond = in_lanes(pair.b.position) - (2.5f * field.cell - depth) * center.normal;
    return depth <= field.cell && lane(field(beyond, zero3()).value, 0) > 0.0f;
  };
  if (depth > 0.0f && !is_in_skin()) {
    Float3 out = of_lane(center.normal, 0);
    if (length_squared(out) < 0.5f) out = {0.0f, 0.0f, 1.0f};
    // Past the middle of a wall, it still leaves on the side where it was pushed the hardest.
    float hardest = 0.0f;
    Float3 came = out;
    for (int part = first; part < first + FIELD_PARTS; ++part) {
      if (f.pair[part].previous < 0) continue;
      const Contact& last = f.contact[f.pair[part].previous];
      for (const float force : last.normal_forces)
        if (force > hardest) hardest = force, came = f.pair[first].swapped ? last.normal : -last.normal;
    }
    if (dot(came, out) < -0.5f) out = came;
    const float extent = pair.b.radius - dot(Core(f, pair.shape_b, pair.b, pair.b.position).support(-out), out);
    return pool.add(pair.b.position + depth * out, -out, -(depth + extent) - (pair.a.rest_offset + pair.b.rest_offset));
  }

  const ScalarPair turned{pair.b, pair.a, pair.shape_b, pair.shape_a, pair.margin, pair.size};
  const TurningT<float, int> turning{own.angle_b, own.angle_a, own.arm_b, own.arm_a, own.looks};
  const float swing = 2.0f * (length(own.angle_a) + length(own.angle_b)) * length(pair.b.half_extents);
  int triangles[LANES] = {}, queued = 0;
  const auto flush = [&] {
    const Mask lanes = lane_numbers() < queued;
    const Int triangle = select(lanes, load_lanes(triangles), Int(triangles[0]));
    const ManifoldLanes manifolds = manifold_at_impact(
        gather(&turned, Int(0)), gather(&turning, Int(0)), lanes, lanes, FLAT_TANGENT_TRAVEL,
        [&](const ShapePair& now, Mask wanted) { return collide_triangle(f, now, triangle, {}, wanted); });
    add_manifolds(f, turned, manifolds, lanes && manifolds.count > 0, swing, pool);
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
  for (int part = first; part < first + FIELD_PARTS; ++part) {
    const Manifold& manifold = f.manifold[part];
    f.pair[part].level = dot(manifold.normal, manifold.points[0] + manifold.across - (origin + pair.b.position));
  }
}

// Fills the manifolds of all the parts of a pair, which follow the pair `first`.
SLOW_PATH void collide_field(const Fields& f, const Tile& tile, int first, ScalarPair pair,
                             const TurningT<float, int>& turning, float mid_step) {
  const Pair& own = f.pair[first];
  const int kind = f.shape[pair.shape_b].kind;
  const bool a_is_smaller =
      kind == ShapeKind::PLANE || length_squared(pair.a.half_extents) < length_squared(pair.b.half_extents);
  // A small box could sink through a wall, where none of its edges would find a way out.
  const bool is_slab = kind == ShapeKind::BOX && a_is_smaller;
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
  } else if (is_slab) {
    collide_field_box(f, pair, of_a, of_b);
  } else if (has_field(f, pair.shape_b)) {
    const FieldDistances in_a = field_of(f, pair.shape_a, pair.a), in_b = field_of(f, pair.shape_b, pair.b);
    if (!part_solids(pair, in_a, in_b, pool))
      of_a.collide_baked(f, pair.shape_a, pair.a, in_b), of_b.collide_baked(f, pair.shape_b, pair.b, in_a);
  } else if (kind == ShapeKind::MESH) {
    collide_field_mesh(f, first, pair, of_a, of_b);
  } else {
    collide_field_convex(f, first, pair, turning, pool);
  }

  if (is_slab || kind == ShapeKind::MESH) {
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
