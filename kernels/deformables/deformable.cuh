// Deformables: volumes, cloth, ropes and grains. All are particles with lumped masses, which move by semi-implicit
// Euler in microsteps. Each world fits as many of those into a substep of the rigid solver as its stiffest element
// needs. MICROSTEPS in step.py has the order of the stages, and docs/design/deformables.md the reasons.
#pragma once
#include "core/tile.cuh"
#include "deformables/tolerances.cuh"

static_assert(PARTICLE_RUN % LANES == 0, "a batch of lanes must be within one deformable");

// Particles, elements and patches count from the deformable's first.
struct SoftBody {
  const Fields& f;
  int index;
  const Deformable &own, &next;
  const DeformableType& type;

  DEVICE SoftBody(const Fields& fields, int index_)
      : f(fields), index(index_), own(f.deformable[index]), next((&own)[1]), type(f.deformable_type[own.type]) {}

  DEVICE const DeformableMaterial& material() const { return f.accepted_material[index]; }
  DEVICE DeformableStep& step() const { return f.deformable_step[index]; }
  DEVICE DeformingWorld& world() const { return f.deforming_world[own.world]; }
  DEVICE const RestParticle* rest() const { return f.rest_particle + type.first_rest; }
  DEVICE Particle* particles() const { return f.particle + own.first_particle; }
  DEVICE Vertex* places() const { return f.particle_place + own.first_particle; }
  DEVICE Float3 place(int particle) const { return places()[particle].position; }
  DEVICE float margin() const { return CONTACT_MARGIN * type.spacing; }
  DEVICE float skin() const { return max_of(type.radius, SKIN * type.spacing); }

  // Where its first particle, element and patch are in the tile's scratch.
  DEVICE int first_moving(const Tile& tile) const {
    return own.first_particle - first_of(tile).first_particle + tile.first_moving_particle;
  }
  DEVICE Vertex* corner_forces(const Tile& tile) const {
    return f.corner_force + 4 * uint64(own.first_element - first_of(tile).first_element + tile.first_moving_element);
  }
  DEVICE int first_moving_patch(const Tile& tile) const {
    return own.first_patch - first_of(tile).first_patch + tile.first_moving_patch;
  }
  DEVICE ParticleStep* steps(const Tile& tile) const { return f.particle_step + first_moving(tile); }
  DEVICE Vertex* mean_forces(const Tile& tile) const { return f.mean_force + first_moving(tile); }
  DEVICE Spaced<Vertex, PARTICLE_PROBE_WIDTH> probes(const Tile& tile) const {
    return {f.particle_probe + uint64(first_moving(tile)) * PARTICLE_PROBE_WIDTH};
  }

 private:
  DEVICE const Deformable& first_of(const Tile& tile) const {
    return f.deformable[f.world[tile.first_world].first_deformable];
  }
};

// A batch of one deformable's particles, without those that only fill its last run.
struct Particles : SoftBody {
  Int at;
  Mask lanes;

  DEVICE Particles(const Fields& fields, Batch batch)
      : SoftBody(fields, fields.particle_owner[batch.first / PARTICLE_RUN]),
        at(lane_numbers() + (batch.first - own.first_particle)),
        lanes(at < type.particle_count) {}
};

DEVICE Range deformables_in(const Fields& f, int world) {
  return {f.world[world].first_deformable, f.world[world + 1].first_deformable};
}
DEVICE bool deforms(const Fields& f, int world) {
  return f.world[world + 1].first_deformable > f.world[world].first_deformable && f.world_step[world].active;
}

template <class Visit> DEVICE void for_each_deformable(const Fields& f, int world, Visit visit) {
  for (int index = f.world[world].first_deformable; index < f.world[world + 1].first_deformable; ++index)
    visit(SoftBody(f, index));
}

// A number for a shape that is the same in every copy of a world, and never 0.
DEVICE int partner_of(const Fields& f, int world, int shape) {
  const int first_shared = f.world[f.scene->shared_world].first_shape;
  return shape < first_shared ? 2 * (shape - f.world[world].first_shape) + 1 : 2 * (shape - first_shared) + 2;
}

// -1 for a number that names none, as one from a file may.
DEVICE int shape_of_partner(const Fields& f, int world, int partner) {
  const World& home = f.world[partner % 2 ? world : f.scene->shared_world];
  return partner > 0 && (partner - 1) / 2 < home.shape_count ? home.first_shape + (partner - 1) / 2 : -1;
}

namespace over {
DEVICE Range deformables(const Fields& f, const Tile& tile) { return deformables_of(f, tile); }
DEVICE Range deforming_worlds(const Fields& f, const Tile& tile) {
  return has_deformables(f, tile) ? worlds(f, tile) : Range{0, 0};
}
DEVICE Range particles(const Fields& f, const Tile& tile) {
  const Range all = deformables_of(f, tile);
  return {f.deformable[all.begin].first_particle, f.deformable[all.end].first_particle};
}
DEVICE Range elements(const Fields& f, const Tile& tile) {
  const Range all = deformables_of(f, tile);
  return {f.deformable[all.begin].first_element, f.deformable[all.end].first_element};
}
DEVICE Range patches(const Fields& f, const Tile& tile) {
  const Range all = deformables_of(f, tile);
  return {f.deformable[all.begin].first_patch, f.deformable[all.end].first_patch};
}
}  // namespace over
