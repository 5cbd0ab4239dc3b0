// What lasts of deformables from step to step: accepting writes, committing, resetting and publishing.
#pragma once
#include "deformables/proxies.cuh"
#include "state/accept_state.cuh"

namespace over {
DEVICE Range watched_particles(const Fields& f, const Tile& tile) {
  return tile.watches(Watch::PARTICLES) ? particles(f, tile) : Range{0, 0};
}
DEVICE Range watched_deformables(const Fields& f, const Tile& tile) {
  return tile.watches(Watch::DEFORMABLE_MATERIAL) ? deformables(f, tile) : Range{0, 0};
}
}  // namespace over

DEVICE Vec3 public_position(Vec3 position, Vec3 residual, Vec3 origin) {
  return public_pose({position, residual, {}, {}, {}}, origin).position;
}

DEVICE void store_particles(const Particles& own, Mask lanes, const ParticleLanes& state) {
  const Fields& f = own.f;
  const Vec3 origin = in_lanes(f.world[own.own.world].origin);
  const Int at = own.at + own.own.first_particle;
  scatter(f.particle, at, lanes, state);
  scatter(f.nodal_position, at, lanes, VertexLanes{public_position(state.position, state.residual, origin)});
  scatter(f.nodal_velocity, at, lanes, VertexLanes{state.velocity});
  scatter(f.nodal_target, at, lanes, KinematicTargetLanes{origin + state.target, state.is_free});
}

STAGE void publish_particles(const Fields& f, const Tile&, Batch batch) {
  const Particles own(f, batch);
  store_particles(own, own.lanes, gather(own.particles(), own.at));
}

// As for bodies, what differs from the published was written. A NaN freezes its world, and finite state revives it.
STAGE void accept_particles(const Fields& f, const Tile&, Batch batch) {
  const Particles own(f, batch);
  const int world = own.own.world;
  const Int at = own.at + own.own.first_particle;
  const Vec3 origin = in_lanes(f.world[world].origin);
  ParticleLanes state = gather(f.particle, at);
  const Vec3 published = public_position(state.position, state.residual, origin), aimed = origin + state.target;
  const Vec3 position = gather(f.nodal_position, at).position, velocity = gather(f.nodal_velocity, at).position;
  const KinematicTargetLanes target = gather(f.nodal_target, at);
  const Mask moved = own.lanes && (differs(position, published) || differs(velocity, state.velocity) ||
                                   differs(target.position, aimed) || differs(target.is_free, state.is_free));
  const bool frozen = has(atomic_read(&f.status[world]), WorldStatus::NON_FINITE);
  if (!any(moved) && !frozen) return;
  BodyStateLanes place{state.position, state.residual, {}, {}, {}}, aim{state.target, zero3(), {}, {}, {}};
  accept_position(place, moved, position, published, origin),
      accept_position(aim, moved, target.position, aimed, origin);
  state = {place.position, place.residual, velocity,
           aim.position,   target.is_free, select(differs(position, published), zero3(), state.mean_force),
           state.microstep};
  store_particles(own, moved, state);
  const Mask finite = is_finite(state.position) && is_finite(state.velocity) && is_finite(state.is_free) &&
                      (!(state.is_free == 0.0f) || is_finite(state.target));
  if (any(moved) && frozen) atomic_or(&f.world_edits[world], WorldEdit::FINITE);
  if (any(own.lanes && !finite)) atomic_or(&f.world_edits[world], WorldEdit::NON_FINITE);
}

STAGE void accept_material(const Fields& f, const Tile&, int index) {
  constexpr int WORDS = sizeof(DeformableMaterial) / 4;
  DeformableMaterial& material = f.deformable_material[index];
  float *written = reinterpret_cast<float*>(&material),
        *accepted = reinterpret_cast<float*>(f.accepted_material + index);
  for (int i = 0; i < WORDS; ++i) {
    const bool is_ratio = written + i == &material.poissons_ratio;
    if (!(written[i] >= 0.0f && (is_ratio ? written[i] < 0.5f : is_finite(written[i]))))
      written[i] = accepted[i], flag_world(f, f.deformable[index].world, WorldStatus::BAD_INPUT);
    accepted[i] = written[i];
  }
}

STAGE void commit_particles(const Fields& f, const Tile& tile, Batch batch) {
  const Particles own(f, batch);
  if (!f.world_step[own.own.world].active) return;
  const ParticleLanes start = gather(own.particles(), own.at);
  const ParticleStepLanes step = gather(own.steps(tile), own.at);
  const auto moved = exact_sum(start.position, start.residual + step.shift);
  const Mask pinned = start.is_free == 0.0f;
  store_particles(own, own.lanes,
                  {select(pinned, start.target, moved.sum + zero3()), select(pinned, zero3(), moved.error + zero3()),
                   without_negative_zero(step.velocity), start.target, start.is_free,
                   without_negative_zero(gather(own.mean_forces(tile), own.at).position), own.world().last_h});
  const uint64 to = uint64(batch.first) * CONTACT_MEMORY_WIDTH,
               from = uint64(own.first_moving(tile) + batch.first - own.own.first_particle) * CONTACT_MEMORY_WIDTH;
  for (int i = 0; i < LANES * CONTACT_MEMORY_WIDTH; ++i) f.contact_memory[to + i] = f.step_memory[from + i];
}

STAGE void commit_proxy(const Fields& f, const Tile& tile, int body) {
  if (!f.world_step[f.body[body].world].active) return;
  f.proxy_memory[body] = f.has_proxy[tile.node_of(body)] ? proxy_at(f, tile.node_of(body)).last : ProxyMemory{};
}

STAGE void reset_particles(const Fields& f, const Tile&, Batch batch) {
  const Particles own(f, batch);
  if (!has(f.world_edits[own.own.world], WorldEdit::RESET)) return;
  store_particles(own, own.lanes, gather(f.loaded_particle + own.own.first_particle, own.at));
  for (int i = 0; i < LANES * CONTACT_MEMORY_WIDTH; ++i)
    f.contact_memory[uint64(batch.first) * CONTACT_MEMORY_WIDTH + i] = {};
}

STAGE void reset_coupling(const Fields& f, const Tile& tile, int world) {
  if (!has(f.world_edits[world], WorldEdit::RESET)) return;
  const Range own = deformables_in(f, world);
  for (int at = f.deformable[own.begin].first_load; at < f.deformable[own.end].first_load; ++at)
    f.deformable_load[at] = {};
  for (int body = tile.first_body; own.end > own.begin && body < tile.end_body; ++body) {
    if (f.body[body].world == world) f.proxy_memory[body] = {};
  }
}
