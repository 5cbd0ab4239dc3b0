// Rays against deformables: the faces of cloth and volumes from both sides, and ropes and grains as round shapes.
#pragma once
#include "deformables/patches.cuh"
#include "queries/mesh_rays.cuh"

STAGE void locate_particles(const Fields& f, const Tile&, Batch batch) {
  const Particles own(f, batch);
  scatter(own.places(), own.at, own.lanes, VertexLanes{gather(own.particles(), own.at).position});
}

// Only for queries does its shape have bounds. Its facets are in the world's frame.
STAGE void locate_deformable(const Fields& f, const Tile&, int index) {
  const SoftBody body(f, index);
  const int leaves = body.type.patch_count, top = top_level(leaves);
  const BoundsQuery box = joined_bounds(patch_bounds(f), body.own.first_bound + nodes_below_level(leaves, top),
                                        nodes_on_level(leaves, top));
  if (is_finite(box.low) && is_finite(box.high))
    store_bounds(f.bounds, f.scene->bounds_stride, body.own.shape, box.low, box.high);
  f.located[body.own.shape] = {{}, {1.0f, 0.0f, 0.0f}, {0.0f, 1.0f, 0.0f}, {0.0f, 0.0f, 1.0f}};
}

// Calls `visit(number, facet)` for the faces, segments or grains in the patches that a query meets.
template <class Query, class Visit> DEVICE void search_surface(const SoftBody& body, const Query& query, Visit visit) {
  search_patches(body, query, [&](int patch) {
    const Facets facets(body, patch, body.type.dimension < 2 ? EDGES : FACES);
    for (int i = 0; i < facets.count; ++i)
      visit(body.type.dimension ? patch * PARTICLE_RUN + i : facets[i].particles[0], facets[i]);
  });
}

SLOW_PATH void cast_at_deformable(const Fields& f, int shape, const Rays& rays, Mask lanes, Hits& hits) {
  const SoftBody body(f, f.shape[shape].asset);
  const MeshRays own{rays, basis_around(rays.direction), shape};
  search_surface(
      body, RayPacket(rays, lanes, hits.distance, LEAST_PACKET_LEAVES + 1), [&](int number, const Facet& facet) {
        const Float3 a = body.place(facet.particles[0]), b = body.place(facet.particles[1]);
        if (body.type.dimension > 1)
          return cast_at_triangle(f, own, lanes, number, a, b, body.place(facet.particles[2]), true, hits);
        const BasisT<float> around =
            basis_around(length_squared(b - a) > TINY ? normalized(b - a) : Float3{0.0f, 0.0f, 1.0f});
        const Basis axes = in_lanes(BasisT<float>{around.z, around.x, around.y});
        const Rays local{axes.to_local(rays.origin - in_lanes(0.5f * (a + b))), axes.to_local(rays.direction)};
        const Crossing crossing = cross_round(local, 0.5f * length(b - a), body.type.radius);
        hits.take(lanes && crossing.enter <= crossing.exit && crossing.enter >= 0.0f &&
                      hits.are_beaten(crossing.enter, shape, number),
                  crossing.enter, axes.to_world(crossing.normal), shape, number);
      });
}
