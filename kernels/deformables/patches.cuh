// The broad phase of deformables. A surface is cut into patches when it is loaded, and a packed tree over those is
// refitted whenever contacts are sought. Grains have no lasting neighbours, so they are sorted into patches each time.
#pragma once
#include "collision/broad/search.cuh"
#include "deformables/deformable.cuh"

constexpr int VERTICES = 0, EDGES = 1, FACES = 2;
constexpr int MOST_PATCH_FACETS = 3 * PARTICLE_RUN;  // of its vertices, and of its edges
constexpr int GRAIN_CELL_BITS = 8;

// The bounds of points, which come in lanes.
struct Extent {
  Vec3 low = splat<Real>(INFINITE), high = splat<Real>(-INFINITE);

  DEVICE void add(Vec3 point) { low = -greater(-low, -point), high = greater(high, point); }
  DEVICE BoundsQuery bounds(float growth) const {
    const auto least_of = [](Vec3 a) { return of_lane({least_lane(a.x), least_lane(a.y), least_lane(a.z)}, 0); };
    return {least_of(low) - splat(growth), splat(growth) - least_of(-high), {}};
  }
};

DEVICE Mask boxes_meet(Vec3 low, Vec3 high, const BoundsQuery& box) {
  return greatest(greater(low - in_lanes(box.high), in_lanes(box.low) - high)) <= 0.0f;
}

DEVICE BoundsArray patch_bounds(const Fields& f) { return {f.patch_bounds, uint64(f.scene->patch_bounds_stride)}; }
DEVICE const SurfacePatch& patch_of(const SoftBody& body, int patch) {
  return body.f.patch[body.type.first_patch + patch];
}
DEVICE int* grain_order(const SoftBody& body) {
  return body.f.grain_order + uint64(body.own.first_particle) * GRAIN_ORDER_WIDTH;
}

// A grain is both a vertex, and an edge without length.
template <class I> DEVICE auto facet_at(const SoftBody& body, I index) {
  auto facet = gather(body.f.facet, index);
  if (body.type.dimension == 0)
    facet.particles[0] = facet.particles[1] = facet.particles[2] = gather(grain_order(body), facet.particles[0]);
  return facet;
}

// A patch's vertices, edges or faces.
struct Facets {
  const SoftBody& body;
  int first, count;

  DEVICE Facets(const SoftBody& body_, int patch, int kind)
      : body(body_), first(patch_of(body, patch).first[kind]), count(patch_of(body, patch).count[kind]) {}

  DEVICE Facet operator[](int i) const { return facet_at(body, first + i); }
};

// Facets in lanes, with the places of their corners.
template <int CORNERS> struct FacetBatch {
  Int number;  // among its deformable's facets, or of its grain
  Mask lanes;
  FacetLanes facet;
  Vec3 corners[CORNERS], low, high;

  DEVICE FacetBatch(const SoftBody& body, Int index, Mask lanes_)
      : number(index - patch_of(body, 0).first[VERTICES]), lanes(lanes_), facet(facet_at(body, index)) {
    if (body.type.dimension == 0) number = facet.particles[0];
    UNROLL for (int i = 0; i < CORNERS; ++i) corners[i] = gather(body.places(), facet.particles[i]).position;
    low = high = corners[0];
    UNROLL for (int i = 1; i < CORNERS; ++i) low = -greater(-low, -corners[i]), high = greater(high, corners[i]);
  }
  // The last facet fills the lanes.
  DEVICE FacetBatch(const Facets& facets, int first)
      : FacetBatch(facets.body, facets.first + min_of(lane_numbers() + first, Int(facets.count - 1)),
                   lane_numbers() + first < facets.count) {}

  DEVICE Mask meets(const BoundsQuery& box) const { return lanes && boxes_meet(low, high, box); }
};

template <int CORNERS, class Visit> DEVICE void for_each_batch(const SoftBody& body, int patch, Visit visit) {
  const Facets facets(body, patch, CORNERS - 1);
  for (int first = 0; first < facets.count; first += LANES) visit(FacetBatch<CORNERS>(facets, first));
}

// The bounds and the particles of a patch's vertices, edges or faces, in planes. Many other patches read them.
struct FacetBoxes {
  float* planes;

  DEVICE FacetBoxes(const Tile& tile, const SoftBody& body, int patch, int kind)
      : planes(body.f.facet_box + uint64(body.first_moving_patch(tile) + patch) * FACET_BOX_WIDTH +
               kind * MOST_PATCH_FACETS) {}

  DEVICE float* plane(int i) const { return planes + i * (2 * MOST_PATCH_FACETS + PARTICLE_RUN); }
  DEVICE int* particles(int corner) const { return reinterpret_cast<int*>(plane(6 + corner)); }

  template <int CORNERS> DEVICE void store(int first, const FacetBatch<CORNERS>& batch) const {
    const Real sides[6] = {batch.low.x, batch.low.y, batch.low.z, batch.high.x, batch.high.y, batch.high.z};
    UNROLL for (int i = 0; i < 6; ++i) store_lanes(plane(i) + first, !Mask{}, sides[i]);
    UNROLL for (int i = 0; i < CORNERS; ++i) store_lanes(particles(i) + first, !Mask{}, batch.facet.particles[i]);
  }
  DEVICE BoundsQuery of(int i) const {
    return {{plane(0)[i], plane(1)[i], plane(2)[i]}, {plane(3)[i], plane(4)[i], plane(5)[i]}, {}};
  }

  template <int CORNERS> struct Boxes {
    Vec3 low, high;
    Int particles[CORNERS];

    DEVICE Mask meets(const BoundsQuery& box) const { return boxes_meet(low, high, box); }
  };
  template <int CORNERS> DEVICE Boxes<CORNERS> batch(int first) const {
    const auto side = [&](int i) { return load_lanes(plane(i) + first); };
    Boxes<CORNERS> boxes{{side(0), side(1), side(2)}, {side(3), side(4), side(5)}, {}};
    UNROLL for (int i = 0; i < CORNERS; ++i) boxes.particles[i] = load_lanes(particles(i) + first);
    return boxes;
  }
};

// Queries bound all deformables, and a step those whose contacts are out of date.
DEVICE bool is_bounded(const Tile& tile, const SoftBody& body) {
  return !(tile.launch.dt > 0.0f) || (body.world().h > 0.0f && body.world().is_stale);
}

// By their Morton codes, with a stable radix sort. The scratch holds the order and the codes, and a spare of each.
STAGE void order_grains(const Fields& f, const Tile& tile, int index) {
  const SoftBody body(f, index);
  if (body.type.dimension != 0 || !is_bounded(tile, body)) return;
  const int count = body.type.particle_count;
  int *order = grain_order(body), *codes = order + count, *spare = codes + count;
  for (int i = 0; i < count; ++i) {
    const Float3 place = (1.0f / body.type.spacing) * body.place(i);
    const float cell[3] = {place.x, place.y, place.z};
    int code = 0;
    for (int axis = 0; axis < 3; ++axis) {
      // Cells wrap round, so a stray grain spoils nothing.
      unsigned digits = unsigned(int(floorf(clamp(cell[axis], -FARTHEST, FARTHEST)))) % (1u << GRAIN_CELL_BITS);
      digits = (digits | digits << 8) & 0x00f00f, digits = (digits | digits << 4) & 0x0c30c3;
      code |= ((digits | digits << 2) & 0x249249) << axis;
    }
    order[i] = i, codes[i] = code;
  }
  constexpr int DIGIT_BITS = 3 * GRAIN_CELL_BITS / 4, DIGITS = 1 << DIGIT_BITS;
  for (int pass = 0; pass < 4; ++pass) {
    const int* from = pass % 2 ? spare : order;
    int *to = pass % 2 ? order : spare, starts[DIGITS + 1] = {};
    const auto digit = [&](int i) { return codes[from[i]] >> pass * DIGIT_BITS & (DIGITS - 1); };
    for (int i = 0; i < count; ++i) ++starts[digit(i) + 1];
    for (int i = 0; i < DIGITS; ++i) starts[i + 1] += starts[i];
    for (int i = 0; i < count; ++i) to[starts[digit(i)]++] = from[i];
  }
}

DEVICE void store_bounds(float* planes, uint64 stride, int at, Float3 low, Float3 high) {
  const float sides[6] = {low.x, low.y, low.z, high.x, high.y, high.z};
  UNROLL for (int side = 0; side < 6; ++side) planes[side * stride + at] = sides[side];
}

template <int CORNERS> DEVICE void store_boxes(const Tile& tile, const SoftBody& body, int patch) {
  const Facets facets(body, patch, CORNERS - 1);
  for (int first = 0; first < facets.count; first += LANES)
    FacetBoxes(tile, body, patch, CORNERS - 1).store(first, FacetBatch<CORNERS>(facets, first));
}

// Its bounds hold its skin and half of the margin.
STAGE void bound_patch(const Fields& f, const Tile& tile, int index) {
  const SoftBody body(f, f.patch_owner[index]);
  if (!is_bounded(tile, body)) return;
  const int patch = index - body.own.first_patch;
  PatchStep& step = f.patch_step[index];
  const bool collides = tile.launch.dt > 0.0f;
  if (collides) store_boxes<1>(tile, body, patch), store_boxes<2>(tile, body, patch);
  Extent extent, normals;
  if (body.type.dimension < 2) {
    for_each_batch<2>(body, patch, [&](const FacetBatch<2>& edges) { extent.add(edges.low), extent.add(edges.high); });
  } else {
    for (int first = 0; first < PARTICLE_RUN; first += LANES) {
      const FacetBatch<3> faces(Facets(body, patch, FACES), first);
      if (collides) FacetBoxes(tile, body, patch, FACES).store(first, faces);
      const Vec3 normal = normalized(cross(faces.corners[1] - faces.corners[0], faces.corners[2] - faces.corners[0]));
      const Real parts[3] = {normal.x, normal.y, normal.z};
      extent.add(faces.low), extent.add(faces.high), normals.add(normal);
      UNROLL for (int i = 0; i < 3; ++i) store_lanes(step.normals + i * PARTICLE_RUN + first, !Mask{}, parts[i]);
    }
  }
  const BoundsQuery box = extent.bounds(body.skin() + 0.5f * body.margin()), cone = normals.bounds(0.0f);
  store_bounds(f.patch_bounds, f.scene->patch_bounds_stride, body.own.first_bound + patch, box.low, box.high);
  step.low = cone.low, step.high = cone.high, step.contact_count = 0;
}

// A connected surface whose normals all point one way cannot touch itself (Volino and Magnenat-Thalmann 1994). Two
// patches that only share a corner do not tell by themselves: in a double fold, both face up.
DEVICE bool lie_flat(const SoftBody& body, int patch, int other) {
  const SurfacePatch& own = patch_of(body, patch);
  unsigned places = 0;
  for (int first = 0; first < PARTICLE_RUN; first += LANES)
    places |= bits(load_lanes(own.neighbours + first) == other) << first;
  if (!places) return false;
  const PatchStep* all = body.f.patch_step + body.own.first_patch;
  const PatchStep* steps[3] = {all + patch, all + own.bridges[lowest_bit(places)], all + other};
  const Float3 high = greater(steps[0]->high, greater(steps[1]->high, steps[2]->high));
  const Vec3 axis = in_lanes(high - greater(-steps[0]->low, greater(-steps[1]->low, -steps[2]->low)));
  Real least = INFINITE;
  for (int first = 0; first < PARTICLE_RUN; first += LANES) {
    UNROLL for (int i = 0; i < 3; ++i) {
      const float* x = steps[i]->normals + first;
      least = min_of(least, dot(axis, {load_lanes(x), load_lanes(x + PARTICLE_RUN), load_lanes(x + 2 * PARTICLE_RUN)}));
    }
  }
  return !any(least * magnitude(least) <= square(FLAT_NORMAL) * length_squared(axis));
}

DEVICE BoundsQuery joined_bounds(BoundsArray bounds, int first, int count) {
  BoundsQuery box{splat(INFINITE), splat(-INFINITE), {}};
  for (int i = first; i < first + count; ++i)
    box.low = -greater(-bounds.corner(0, i), -box.low), box.high = greater(bounds.corner(3, i), box.high);
  return box;
}

STAGE void fit_patches(const Fields& f, const Tile& tile, int index) {
  const SoftBody body(f, index);
  if (!is_bounded(tile, body)) return;
  const int leaves = body.type.patch_count;
  for (int level = 0, first = body.own.first_bound; level < top_level(leaves);
       first += nodes_on_level(leaves, level++)) {
    const int count = nodes_on_level(leaves, level);
    for (int child = 0; child < count; child += TREE_FANOUT) {
      const BoundsQuery box = joined_bounds(patch_bounds(f), first + child, min_of(count - child, TREE_FANOUT));
      store_bounds(f.patch_bounds, f.scene->patch_bounds_stride, first + count + child / TREE_FANOUT, box.low,
                   box.high);
    }
  }
}

template <class Query, class Visit> DEVICE void search_patches(const SoftBody& body, const Query& query, Visit visit) {
  search_tree(patch_bounds(body.f), body.own.first_bound, body.type.patch_count, query, visit);
}

// Visits the rigid shapes that a deformable may collide with inside a box, in no fixed order.
template <class Visit>
DEVICE void search_obstacles(const Fields& f, const SoftBody& body, BoundsQuery box, Visit visit) {
  const int own = body.own.shape;
  ROLLED for (int shared = 0; shared < 2; ++shared) {
    if (shared) box.shift = f.world[body.own.world].origin;
    const World& world = f.world[shared ? f.scene->shared_world : body.own.world];
    search_world(f, world, world.first_shape, box, [&](int shape) {
      if (!is_filtered(f, min_of(own, shape), max_of(own, shape))) visit(shape);
    });
  }
}
