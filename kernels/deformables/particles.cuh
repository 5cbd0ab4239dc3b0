// Integrates the particles. A step keeps only how far each has moved, which stays precise however short a microstep is.
#pragma once
#include "core/free_motion.cuh"
#include "deformables/elements.cuh"

constexpr int NO_HOLDER = -1;

// Strains need only differences, so they are taken about the first particle, wherever the deformable is.
DEVICE void place_probes(const Tile& tile, const Particles& own, Vec3 ahead) {
  const ParticleLanes start = gather(own.particles(), own.at);
  const Vec3 near = (start.position - in_lanes(own.particles()->position)) + start.residual;
  scatter(own.probes(tile), own.at, own.lanes, VertexLanes{near + ahead});
}

// A pinned particle has no inverse mass, and the velocity that takes it to its target.
STAGE void prepare_particles(const Fields& f, const Tile& tile, Batch batch) {
  const Particles own(f, batch);
  if (!f.world_step[own.own.world].active) return;
  const ParticleLanes start = gather(own.particles(), own.at);
  const Mask pinned = start.is_free == 0.0f;
  const Vec3 way = Real(1.0f / tile.launch.dt) * ((start.target - start.position) - start.residual);
  const Vec3 velocity = decay(tile.launch.dt * own.material().linear_damping) * start.velocity;
  const Real inverse_mass = select(pinned, Real(0.0f), 1.0f / gather(own.rest(), own.at).mass);
  scatter(own.steps(tile), own.at, own.lanes,
          ParticleStepLanes{select(pinned, way, velocity), inverse_mass, zero3(), NO_HOLDER});
  // A viscosity that paused in each step's first microstep would pump the modes that are in time with the steps.
  place_probes(tile, own, (PROBE_LEAD * start.microstep) * velocity);
  scatter(own.mean_forces(tile), own.at, own.lanes, VertexLanes{start.mean_force});
  const uint64 from = uint64(batch.first) * CONTACT_MEMORY_WIDTH,
               to = uint64(own.first_moving(tile) + batch.first - own.own.first_particle) * CONTACT_MEMORY_WIDTH;
  for (int i = 0; i < LANES * CONTACT_MEMORY_WIDTH; ++i) f.step_memory[to + i] = f.contact_memory[from + i];
}

// Damps how a connected piece moves against the rigid motion that fits it best, which keeps its momenta (Mueller et al.
// 2007). Pins weigh far more than the rest, so that a clamp holds that motion still. Returns its spin.
DEVICE Float3 damp_piece(const SoftBody& body, ParticleStep* steps, Range piece, float share) {
  const auto offset = [&](int i) { return body.particles()[i].position - body.particles()[piece.begin].position; };
  float own_mass = 0.0f, mass = 0.0f;
  for (int i = piece.begin; i < piece.end; ++i) own_mass += body.rest()[i].mass;
  const auto weight = [&](int i) { return steps[i].inverse_mass > 0.0f ? body.rest()[i].mass / own_mass : PIN_WEIGHT; };
  Float3 center{}, linear{}, momentum{}, squares{}, products{};
  for (int i = piece.begin; i < piece.end; ++i)
    mass += weight(i), center += weight(i) * offset(i), linear += weight(i) * steps[i].velocity;
  center = (1.0f / mass) * center, linear = (1.0f / mass) * linear;
  for (int i = piece.begin; i < piece.end; ++i) {
    const Float3 arm = (1.0f / body.type.spacing) * (offset(i) - center), moment = weight(i) * arm;
    momentum += cross(moment, steps[i].velocity - linear), squares += moment * arm, products += moment * next_axis(arm);
  }
  const float trace = max_of(squares.x + squares.y + squares.z, TINY);
  const Float3 d = splat(1.0f + LEAST_FIT_INERTIA) - (1.0f / trace) * squares, p = (-1.0f / trace) * products;
  const Float3 x{d.x, p.y, p.x}, y{p.y, d.y, p.z}, z{p.x, p.z, d.z};
  const Float3 spin = (1.0f / (max_of(dot(x, cross(y, z)), LEAST_FIT_INERTIA) * trace * body.type.spacing)) *
                      BasisT<float>{cross(y, z), cross(z, x), cross(x, y)}.to_local(momentum);
  for (int i = piece.begin; i < piece.end; ++i) {
    if (steps[i].inverse_mass > 0.0f)
      steps[i].velocity += share * (linear + cross(spin, offset(i) - center) - steps[i].velocity);
  }
  return spin;
}

STAGE void damp_deformable(const Fields& f, const Tile& tile, int index) {
  const SoftBody body(f, index);
  if (!f.world_step[body.own.world].active) return;
  for (int at = body.own.first_load; at < body.next.first_load; ++at) f.deformable_load[at] = {};
  const float share = 1.0f - lane(decay(tile.launch.dt * body.material().deformation_damping), 0);
  body.step() = {};
  if (!(share > 0.0f || body.material().elasticity_damping > 0.0f)) return;
  for (int first = 0, end = 1, most = 0; first < body.type.particle_count; first = end++) {
    while (end < body.type.particle_count && body.rest()[end].piece == body.rest()[first].piece) ++end;
    if (end == first + 1) continue;
    const Float3 spin = damp_piece(body, body.steps(tile), {first, end}, share);
    if (end - first > most) most = end - first, body.step().spin = limit_length(spin, 1.0f / tile.launch.dt);
  }
}

namespace more {
DEVICE bool microstep(const Fields& f, const Tile& tile) { return counts_of(f, tile).last_microstep == tile.microstep; }
}  // namespace more
DEVICE bool has_stale_contacts(const Fields& f, const Tile& tile) { return counts_of(f, tile).has_stale_contacts; }

DEVICE void outdate_contacts(const Fields& f, const Tile& tile, DeformingWorld& world) {
  atomic_write(&world.is_stale, 1), atomic_write(&counts_of(f, tile).has_stale_contacts, 1);
}

// Shares out evenly what is left of the substep.
STAGE void plan_microstep(const Fields& f, const Tile& tile, int index) {
  DeformingWorld& world = f.deforming_world[index];
  if (world.has_failed) world.left = 0.0f;
  const float count = max_of(ceilf(world.left * float(world.rate) - SUBSTEP_ROUNDING), 1.0f);
  world.h = world.left / count, world.left = count > 1.0f ? world.left - world.h : 0.0f;
  if (world.left > 0.0f) atomic_write(&counts_of(f, tile).last_microstep, tile.microstep + 1);
  if (world.h > 0.0f && (world.is_stale || (world.age + world.h) * world.obstacle_speed > 0.5f * world.margin))
    outdate_contacts(f, tile, world);
}

// The standard linear solid. A dashpot in series with a weak spring damps slow modes as a lone one would, but needs no
// shorter microsteps. Its force is that spring's share of how far the elastic force is from its recent mean, which
// turns with the body.
DEVICE Vec3 with_viscosity(const Tile& tile, const Particles& own, Vec3 force, float time) {
  const float h = own.world().h;
  Vec3 mean = gather(own.mean_forces(tile), own.at).position;
  mean += cross(in_lanes(h * own.step().spin), mean);
  mean += Real(h / (h + time * (1.0f / VISCOUS_STIFFNESS))) * (force - mean);
  scatter(own.mean_forces(tile), own.at, own.lanes, VertexLanes{mean});
  return force + VISCOUS_STIFFNESS * (force - mean);
}

// Contacts are found within a margin, and hold until anything has moved by half of that.
STAGE void accelerate_particles(const Fields& f, const Tile& tile, Batch batch) {
  const Particles own(f, batch);
  DeformingWorld& world = own.world();
  if (!(world.h > 0.0f)) return;
  const RestParticleLanes rest = gather(own.rest(), own.at);
  const int* corners = f.particle_corner + own.rest()[batch.first - own.own.first_particle].first_corner;
  Vec3 force = sum_listed(own.corner_forces(tile), corners, PARTICLE_RUN, rest.corner_count).position;
  if (const float time = own.material().elasticity_damping; time > 0.0f) force = with_viscosity(tile, own, force, time);
  ParticleStepLanes step = gather(own.steps(tile), own.at);
  const Vec3 gravity = own.type.has_gravity ? in_lanes(f.world[own.own.world].gravity) : zero3();
  const Real h = world.h;
  step.velocity += select(step.inverse_mass > 0.0f, h * (gravity + step.inverse_mass * force), zero3());
  scatter(own.steps(tile), own.at, own.lanes, step);

  const float allowed = 0.5f * own.margin();
  const Real rate_squared = length_squared(step.velocity) * (1.0f / square(allowed));
  request_microsteps(world, own.lanes, min_of(rate_squared, Real(square(MOST_TRAVEL_RATE))));
  if (!world.has_contacts) return;
  const Vec3 moved = gather(own.particles(), own.at).position - gather(own.places(), own.at).position + step.shift;
  if (any(own.lanes && length_squared(moved + h * step.velocity) > square(allowed))) outdate_contacts(f, tile, world);
}

STAGE void place_particles(const Fields& f, const Tile& tile, Batch batch) {
  const Particles own(f, batch);
  if (!(own.world().h > 0.0f && own.world().is_stale)) return;
  const ParticleLanes start = gather(own.particles(), own.at);
  const Vec3 shift = gather(own.steps(tile), own.at).shift;
  scatter(own.places(), own.at, own.lanes, VertexLanes{start.position + (start.residual + shift)});
}

STAGE void move_particles(const Fields& f, const Tile& tile, Batch batch) {
  const Particles own(f, batch);
  const Real h = own.world().h;
  if (!(own.world().h > 0.0f)) return;
  ParticleStepLanes step = gather(own.steps(tile), own.at);
  step.shift += h * step.velocity;
  scatter(own.steps(tile), own.at, own.lanes, step);
  place_probes(tile, own, step.shift + (PROBE_LEAD * h) * step.velocity);
  if (any(own.lanes && !(length_squared(step.shift) < square(FARTHEST)))) atomic_write(&own.world().has_failed, 1);
}
