// A convex shape against a triangle mesh. Triangles that push the same way make one patch, so a box on a fine mesh
// costs the solver what it would on a plane.
#pragma once
#include "collide/meeting.cuh"
#include "collide/triangle.cuh"

struct Patch {
  static constexpr int MAX_POINTS = 12;
  Float3 normal, across;  // of its deepest point
  float depth;
  int count;
  Candidate<float> points[MAX_POINTS];  // from the position of shape a

  DEVICE void add(const Manifold& manifold, const ScalarPair& pair) {
    if (count + 4 > MAX_POINTS) reduce(pair);
    for (int i = 0; i < manifold.count; ++i) {
      if (!(manifold.gaps[i] < INFINITE)) continue;
      points[count++] = {manifold.points[i] - pair.a.position, manifold.gaps[i]};
      if (-manifold.gaps[i] > depth) normal = manifold.normal, across = manifold.across, depth = -manifold.gaps[i];
    }
  }

  SLOW_PATH void reduce(const ScalarPair& pair) {
    const BasisT<float> frame = basis_around(normal);
    for (int i = 0; i < count; ++i) points[i].point = frame.to_local(points[i].point);
    Candidate<float> kept[4];
    keep_four(points, count, pair.size, kept);
    for (count = 0; count < 4 && kept[count].gap < INFINITE; ++count)
      points[count] = {frame.to_world(kept[count].point), kept[count].gap};
  }

  DEVICE Manifold finish(const ScalarPair& pair) {
    reduce(pair);
    Manifold manifold{normal, count, {}, {INFINITE, INFINITE, INFINITE, INFINITE}, across, 0.0f};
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

// Each patch goes to the part that pushed its way in the last step, so that it inherits that part's forces.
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
    if (heir >= 0) f.manifold[first + heir] = patches[i].finish(pair), free_parts &= ~(1u << heir);
  }
  for (; free_parts; free_parts &= free_parts - 1, new_patches &= new_patches - 1) {
    const int part = first + lowest_bit(free_parts);
    f.pair[part].previous = -1;
    f.manifold[part] = new_patches ? patches[lowest_bit(new_patches)].finish(pair) : Manifold{};
  }
}

// Fills the manifolds of all the parts, which follow the pair `first`.
SLOW_PATH void collide_mesh(const Fields& f, int first, const ScalarPair& pair, const TurningT<float, int>& turning) {
  Patch patches[MESH_PARTS];
  Footing footing{};
  for (int part = 0; part < MESH_PARTS; ++part) {
    if (const int previous = f.pair[first + part].previous; previous >= 0) {
      footing.normals[footing.count] = f.contact[previous].normal,
      footing.levels[footing.count++] = f.contact[previous].level;
    }
  }
  int count = 0;
  const float margin = (pair.a.reach + pair.b.reach) + (pair.a.rest_offset + pair.b.rest_offset);
  search_mesh(f, pair, pair.a.travel - pair.b.travel, margin, [&](int triangle) {
    const Manifold manifold = meeting(pair, turning, true, false, FLAT_SIDESTEP, [&](const ScalarPair& now, bool) {
      return collide_triangle(f, now, triangle, footing);
    });
    if (manifold.count) add_to_patches(patches, count, manifold, pair);
  });
  store_patches(f, first, patches, count, pair);
  for (int part = first; part < first + MESH_PARTS; ++part) {
    const Manifold& manifold = f.manifold[part];
    f.pair[part].level = dot(manifold.normal, manifold.points[0] + manifold.across - pair.b.position);
  }
}
