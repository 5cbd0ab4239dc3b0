// A convex shape against a triangle mesh, with contacts clustered by normal. Triangles whose normals nearly agree make
// one patch of up to four points, so a box on a fine mesh costs the solver what it would on a plane.
#pragma once
#include "collision/narrow/time_of_impact.cuh"
#include "collision/narrow/height_field.cuh"
#include "collision/narrow/triangle.cuh"

struct Patch {
  static constexpr int MAX_POINTS = 12;
  Float3 normal, across;  // of its deepest point
  float depth, spread;
  int count;
  Candidate<float> points[MAX_POINTS];  // from the position of shape a

  DEVICE void add(const Manifold& manifold, const ScalarPair& pair) {
    if (count + 4 > MAX_POINTS) reduce(pair);
    for (int i = 0; i < manifold.count; ++i) {
      if (!(manifold.gaps[i] < INFINITE)) continue;
      points[count++] = {manifold.points[i] - pair.a.position, manifold.gaps[i]};
      if (-manifold.gaps[i] > depth)
        normal = manifold.normal, across = manifold.across, depth = -manifold.gaps[i], spread = manifold.spread;
    }
  }

  SLOW_PATH void reduce(const ScalarPair& pair) {
    if (count == 1) return;
    const BasisT<float> frame = basis_around(normal);
    for (int i = 0; i < count; ++i) points[i].point = frame.to_local(points[i].point);
    Candidate<float> kept[4];
    reduce_to_four(points, count, pair.size, kept);
    for (count = 0; count < 4 && kept[count].gap < INFINITE; ++count)
      points[count] = {frame.to_world(kept[count].point), kept[count].gap};
  }

  DEVICE Manifold finish(const Fields& f, const ScalarPair& pair) {
    for (int i = 0; i < count && f.shape[pair.shape_a].kind == ShapeKind::CYLINDER; ++i)
      points[i].point -= offset_along_wheel(points[i].point, basis_of(pair.a.rotation).x, normal);
    reduce(pair);
    Manifold manifold{normal, count, {}, {INFINITE, INFINITE, INFINITE, INFINITE}, across, 0.0f, spread};
    for (int i = 0; i < count; ++i)
      manifold.points[i] = pair.a.position + points[i].point, manifold.gaps[i] = points[i].gap;
    return manifold;
  }
};

// When the parts run out, a patch joins one that is near, or takes the place of the shallowest if it is deeper.
DEVICE void add_to_patches(Patch (&patches)[MESH_PARTS], int& count, const Manifold& manifold, const ScalarPair& pair) {
  int nearest = 0, shallowest = 0;
  float cosine = -1.0f, depth = -INFINITE;
  for (int i = 0; i < count; ++i) {
    if (dot(patches[i].normal, manifold.normal) > cosine) nearest = i, cosine = dot(patches[i].normal, manifold.normal);
    if (patches[i].depth < patches[shallowest].depth) shallowest = i;
  }
  if (cosine < (count < MESH_PARTS ? SAME_PATCH_COSINE : NEAR_PATCH_COSINE)) {
    for (int i = 0; i < manifold.count; ++i) depth = max_of(depth, -manifold.gaps[i]);
    if (count == MESH_PARTS && depth <= patches[shallowest].depth) return;
    nearest = count < MESH_PARTS ? count++ : shallowest;
    patches[nearest].count = 0, patches[nearest].depth = -INFINITE;
  }
  patches[nearest].add(manifold, pair);
}

// Each patch goes to the part that had the nearest normal in the last step, so that it is warm-started by that part.
DEVICE void store_patches(const Fields& f, int first, Patch (&patches)[MESH_PARTS], int count, const ScalarPair& pair) {
  unsigned free_parts = (1u << MESH_PARTS) - 1, new_patches = 0;
  for (int i = 0; i < count; ++i) {
    int heir = -1;
    float cosine = NEAR_PATCH_COSINE;
    for (int part = 0; part < MESH_PARTS; ++part) {
      const int previous = f.pair[first + part].previous;
      if (!(free_parts >> part & 1) || previous < 0 || dot(f.contact[previous].normal, patches[i].normal) <= cosine)
        continue;
      heir = part, cosine = dot(f.contact[previous].normal, patches[i].normal);
    }
    if (heir < 0) new_patches |= 1u << i;
    if (heir >= 0) f.manifold[first + heir] = patches[i].finish(f, pair), free_parts &= ~(1u << heir);
  }
  for (; free_parts; free_parts &= free_parts - 1, new_patches &= new_patches - 1) {
    const int part = first + lowest_bit(free_parts);
    f.pair[part].previous = -1;
    f.manifold[part] = new_patches ? patches[lowest_bit(new_patches)].finish(f, pair) : Manifold{};
  }
}

// Collides a batch of pairs. Their triangles queue up until they fill the lanes, one pair's after another's.
struct MeshCollider {
  const Fields& f;
  ScalarPair pairs[LANES];
  TurningT<float, int> turnings[LANES];
  PreviousPlanesT<float, int> previous_planes[LANES];
  int firsts[LANES];  // each pair's first part, which the others follow
  int owners[LANES], triangles[LANES], queued = 0;
  Patch patches[MESH_PARTS];  // of the first pair that is not yet stored
  int patch_count = 0, stored = 0;

  DEVICE explicit MeshCollider(const Fields& fields) : f(fields) {}

  DEVICE void add(int owner, int triangle) {
    owners[queued] = owner, triangles[queued] = triangle;
    if (++queued == LANES) flush();
  }

  SLOW_PATH void flush() {
    const Mask lanes = lane_numbers() < queued;
    const Int owner = select(lanes, load_lanes(owners), Int(owners[0])),
              triangle = select(lanes, load_lanes(triangles), Int(triangles[0]));
    const PreviousPlanes previous = gather(previous_planes, owner);
    const ManifoldLanes manifolds = manifold_at_impact(
        gather(pairs, owner), gather(turnings, owner), lanes, Mask{}, FLAT_TANGENT_TRAVEL,
        [&](const ShapePair& now, Mask wanted) { return collide_triangle(f, now, triangle, previous, wanted); });
    for_each_lane(lanes && manifolds.count > 0, [&](int i) {
      store_before(owners[i]);
      add_to_patches(patches, patch_count, lane(manifolds, i), pairs[owners[i]]);
    });
    queued = 0;
  }

  SLOW_PATH void store_before(int owner) {
    for (; stored < owner; ++stored, patch_count = 0) {
      store_patches(f, firsts[stored], patches, patch_count, pairs[stored]);
      for (int part = firsts[stored]; part < firsts[stored] + MESH_PARTS; ++part) {
        const Manifold& manifold = f.manifold[part];
        f.pair[part].level = dot(manifold.normal, manifold.points[0] + manifold.across - pairs[stored].b.position);
      }
    }
  }
};

// A lane's triangles, in their order and each once.
struct TriangleList {
  static constexpr int CAPACITY = 24;
  int triangles[CAPACITY];
  int count = 0;  // past the capacity, it is of no use

  DEVICE void add(int triangle) {
    if (count > CAPACITY) return;
    int place = count;
    while (place && triangles[place - 1] > triangle) --place;
    if ((place && triangles[place - 1] == triangle) || ++count > CAPACITY) return;
    for (int i = count - 1; i > place; --i) triangles[i] = triangles[i - 1];
    triangles[place] = triangle;
  }
};

// Fills the manifolds of all the parts of each pair, which follow the pair `first`. The lanes start with the first.
DEVICE void collide_meshes(const Fields& f, Int first, const ShapePair& pair, const TurningT<Real, Int>& turning,
                           Mask lanes) {
  MeshCollider collider(f);
  scatter(collider.pairs, lane_numbers(), lanes, pair), scatter(collider.turnings, lane_numbers(), lanes, turning);
  TriangleList lists[LANES];
  const unsigned unknown = bits(search_mesh_grids(f, pair, lanes, [&](Int triangles, Mask found) {
    for_each_lane(found, [&](int i) { lists[i].add(lane(triangles, i)); });
  }));
  const int count = count_bits(bits(lanes));
  for (int i = 0; i < count; ++i) {
    collider.firsts[i] = lane(first, i);
    for (int part = 0; part < MESH_PARTS; ++part) {
      const int previous = f.pair[collider.firsts[i] + part].previous;
      collider.previous_planes[i].normals[part] = previous < 0 ? splat(0.0f) : f.contact[previous].normal;
      collider.previous_planes[i].levels[part] = previous < 0 ? 0.0f : f.contact[previous].level;
    }
    const ScalarPair& own = collider.pairs[i];
    if (const Penetration penetration = height_field_penetration(f, own); penetration.depth > 0.0f) {
      if (collider.queued) collider.flush();
      collider.store_before(i);
      add_to_patches(collider.patches, collider.patch_count, manifold_below_surface(f, own, penetration), own);
    } else if (unknown >> i & 1 || lists[i].count > TriangleList::CAPACITY) {
      search_mesh(f, own, own.a.travel - own.b.travel, reach_of(own), [&](int triangle) { collider.add(i, triangle); });
    } else {
      for (int k = 0; k < lists[i].count; ++k) collider.add(i, lists[i].triangles[k]);
    }
  }
  if (collider.queued) collider.flush();
  collider.store_before(count);
}
