// Solves a world's particle contacts and attachments by warm-started Gauss-Seidel on the velocities, on one thread.
//
// The elastic forces are in the velocities already, so a lone contact is exact after one sweep, and friction sticks
// without creep. A light particle between two heavy bodies needs many. So the contacts that bear a great load for their
// mass are swept again until they settle.
#pragma once
#include "deformables/detect.cuh"
#include "deformables/particles.cuh"
#include "state/commit.cuh"

// An attachment is a ball joint between a weighted sum of particles and a rigid point, or zero.
struct AttachmentStep {
  int particles[5];
  float weights[5];
  int count, node;
  Float3 start;        // that sum at the start of the step, less the body's centre of mass then
  Float3 lever;        // from that centre, at the start of the step
  Twist twist;         // of a body without a proxy
  Float3 arm, wanted;  // in this microstep; the second is a velocity
  Float3 force;
  float mass;
};
static_assert(sizeof(AttachmentStep) <= 4 * ATTACHMENT_STEP_WIDTH, "the field table gives an attachment too few words");

DEVICE AttachmentStep& attachment_at(const Fields& f, int index) {
  return *reinterpret_cast<AttachmentStep*>(f.attachment_step + uint64(index) * ATTACHMENT_STEP_WIDTH);
}
DEVICE int attachment_key(const SoftBody& body, int at) { return key_of(at - body.own.first_attachment, 0, 0); }

template <class Row> DEVICE Float3 velocity_of(const Fields& f, const Row& row) {
  Float3 sum = row.weights[0] * f.particle_step[row.particles[0]].velocity;
  for (int i = 1; i < row.count; ++i) sum += row.weights[i] * f.particle_step[row.particles[i]].velocity;
  return row.node < 0 ? sum : sum - at_arm(proxy_at(f, row.node).twist, row.arm);
}

template <class Row> DEVICE Float3 shift_of(const Fields& f, const Row& row) {
  Float3 sum = row.weights[0] * f.particle_step[row.particles[0]].shift;
  for (int i = 1; i < row.count; ++i) sum += row.weights[i] * f.particle_step[row.particles[i]].shift;
  return sum;
}

template <class Row> DEVICE void apply_impulse(const Fields& f, const Row& row, Float3 impulse) {
  for (int i = 0; i < row.count; ++i) {
    ParticleStep& particle = f.particle_step[row.particles[i]];
    particle.velocity += (row.weights[i] * particle.inverse_mass) * impulse;
  }
  if (row.node >= 0) push_proxy(proxy_at(f, row.node), row.arm, -impulse);
}

// Zero if they are mostly pinned: the rest would be flung away.
template <class Row> DEVICE float inverse_mass_of(const Fields& f, const Row& row) {
  float sum = 0.0f, free_share = 0.0f;
  for (int i = 0; i < row.count; ++i) {
    const float own = f.particle_step[row.particles[i]].inverse_mass;
    sum += square(row.weights[i]) * own, free_share += own > 0.0f ? magnitude(row.weights[i]) : 0.0f;
  }
  return free_share < LEAST_FREE_SHARE && row.node < 0 ? 0.0f : sum;
}

DEVICE float mass_from(float inverse) { return inverse > LEAST_INVERSE_MASS ? 1.0f / inverse : 0.0f; }

DEVICE void prepare_attachment(const Fields& f, const Tile& tile, const SoftBody& body, int at) {
  const Attachment& attachment = f.attachment[at];
  AttachmentStep& step = attachment_at(f, at) = {};
  const Shape& shape = f.shape[body.own.shape];
  Float3 center = attachment.other < 0 ? shape.position + rotate(shape.rotation, attachment.point) : Float3{};
  step.count = attachment.count, step.node = -1, step.force = Memory(tile, body).force_of(attachment_key(body, at));
  if (attachment.body >= 0) {
    const BodyAtStart start(f, tile, body.own.world, zero3(), attachment.body);
    center = of_lane(start.center, 0), step.twist = lane(start.twist, 0);
    step.lever = of_lane(rotate(start.rotation, in_lanes(attachment.point) - start.local_center), 0);
    if (!is_immovable(f.body_flags[attachment.body])) step.node = tile.node_of(attachment.body);
  }
  // The weights of two deformables add up to zero, so any point near them serves as their origin.
  if (attachment.other >= 0) center = body.particles()[attachment.particles[0]].position;
  for (int i = 0; i < attachment.count; ++i) {
    const bool is_own = i < attachment.own_count;
    const SoftBody side(f, is_own ? body.index : attachment.other);
    const Particle& particle = side.particles()[attachment.particles[i]];
    step.particles[i] = side.first_moving(tile) + attachment.particles[i], step.weights[i] = attachment.weights[i];
    step.start += attachment.weights[i] * ((particle.position - center) + particle.residual);
    f.particle_step[step.particles[i]].holder =
        attachment.other < 0 ? attachment.body : holder_of(is_own ? attachment.other : body.index);
  }
}

// A heap is too deep for sweeps to cross, so its contacts give way, in proportion to their load and to h^2. The load is
// that of a compact heap: a rate that followed the real one would shake it.
DEVICE int rate_for_heap(const SoftBody& body) {
  int side = 1;
  while (side * side * side < body.type.particle_count) ++side;
  const float load = HEAP_DEPTH * float(side) * length(body.f.world[body.own.world].gravity);
  return int(min_of(sqrtf(2.0f * FORGETTING * load / (GRAIN_OVERLAP * body.type.spacing)), MOST_TRAVEL_RATE));
}

// `respond(node, proxy)` sets a proxy's response.
template <class Respond> DEVICE void prepare_coupling(const Fields& f, const Tile& tile, int index, Respond respond) {
  DeformingWorld& world = f.deforming_world[index];
  world.h = world.left = world.last_h = world.time = world.age = 0.0f, world.has_contacts = world.has_failed = 0;
  if (!deforms(f, index)) return;
  world.rate = int(LEAST_MICROSTEP_RATE), world.is_stale = 1;
  world.substep = tile.launch.dt / float(f.world_step[index].substeps);
  for_each_proxy(f, index, [&](int node, Proxy& proxy) {
    const int body = tile.body_of(node);
    const BodyState& state = f.state[body];
    respond(node, proxy);
    proxy.split = 1.0f, proxy.center = state.position + rotate(state.rotation, f.body[body].center),
    proxy.turn = {{}, 1.0f};
    proxy.travel = proxy.moved = proxy.impulse = proxy.last_impulse = {};
    proxy.last = has(f.body_flags[body], BodyFlag::DISPLACED) ? ProxyMemory{} : f.proxy_memory[body];
  });
  for_each_deformable(f, index, [&](const SoftBody& body) {
    if (body.type.dimension == 0) world.rate = max_of(world.rate, rate_for_heap(body));
    for (int at = body.own.first_attachment; at < body.next.first_attachment; ++at)
      prepare_attachment(f, tile, body, at);
  });
}

DEVICE void foresee(Proxy& proxy) {
  proxy.drift =
      plus({proxy.last.linear, proxy.last.angular}, -1.0f, response_to(proxy, {proxy.last.force, proxy.last.torque}));
}

// `twist_of(node)` is a body's twist now, and `travel_of(node)` its travel in the last substep.
template <class TwistOf, class TravelOf>
DEVICE void begin_coupling(const Fields& f, const Tile& tile, int index, TwistOf twist_of, TravelOf travel_of) {
  DeformingWorld& world = f.deforming_world[index];
  atomic_write(&counts_of(f, tile).last_microstep, 0);
  if (!deforms(f, index) || tile.substep >= f.world_step[index].substeps) return;
  world.left = world.has_failed ? 0.0f : world.substep;
  for_each_proxy(f, index, [&](int node, Proxy& proxy) {
    const Twist twist = twist_of(node);
    if (tile.substep) {
      const float rate = 1.0f / world.substep;
      const Twist travel = travel_of(node), change = plus(twist, -1.0f, proxy.start);
      proxy.center += travel.linear, proxy.turn = turned_by(travel.angular, proxy.turn);
      proxy.moved = plus(proxy.moved, 1.0f, plus(travel, -1.0f, proxy.travel));
      proxy.last = {rate * change.linear, rate * change.angular, rate * proxy.impulse.linear,
                    rate * proxy.impulse.angular};
    }
    proxy.start = proxy.twist = twist, proxy.last_impulse = proxy.impulse, proxy.travel = proxy.impulse = {};
    foresee(proxy);
  });
}

// The solver is given the change of each impulse, so that it need not keep the other external ones apart.
STAGE void end_microsteps(const Fields& f, const Tile& tile, int index) {
  if (!deforms(f, index)) return;
  const bool acts = tile.substep < f.world_step[index].substeps;
  for_each_proxy(f, index, [&](int node, Proxy& proxy) {
    f.proxy_push[node] = acts ? plus(proxy.impulse, -1.0f, proxy.last_impulse) : Twist{};
  });
}

DEVICE void count_forces(ParticleContact& contact, float time) {
  contact.force_sum += time * contact.force, contact.friction_sum += time * contact.friction;
}

// Each rigid shape has a slot, found by linear probing.
DEVICE void add_load(const Tile& tile, const SoftBody& body, const ParticleContact& contact) {
  const int size = body.next.first_load - body.own.first_load,
            partner = partner_of(body.f, body.own.world, contact.shape);
  const float rate = 1.0f / tile.launch.dt, force = rate * contact.force_sum;
  for (int i = 0; i < size; ++i) {
    DeformableLoad& load = body.f.deformable_load[body.own.first_load + (partner / 2 + i) % size];
    if (load.partner && load.partner != partner) continue;
    load = {partner,
            load.normal + force * contact.normal,
            load.friction + rate * contact.friction_sum,
            load.pressure + force,
            load.moment + force * contact.point,
            tile.launch.dt};
    return;
  }
}

// Hands what the contacts have done to the sensors, and their forces to the memory, which is left a quarter empty.
SLOW_PATH void retire(const Fields& f, const Tile& tile, int index) {
  DeformingWorld& world = f.deforming_world[index];
  if (!world.has_contacts) return;
  for_each_deformable(f, index, [&](const SoftBody& body) {
    const Memory memory(tile, body);
    for (int i = 0; i < memory.size; ++i) memory.slots[i] = {};
    int room = memory.size - memory.size / 4;
    const auto remember = [&](int key, Float3 force) {
      if (length_squared(force) > 0.0f && room-- > 0) memory.slot_of(key) = {key, force + splat(0.0f)};
    };
    for (int at = body.own.first_attachment; at < body.next.first_attachment; ++at)
      remember(attachment_key(body, at), attachment_at(f, at).force);
    for_each_contact(tile, body, [&](ParticleContact& contact) {
      count_forces(contact, world.last_h);
      remember(contact.key, contact.force * contact.normal + contact.friction);
      if (contact.force_sum > 0.0f && f.shape[contact.shape].kind != ShapeKind::DEFORMABLE)
        add_load(tile, body, contact);
    });
  });
}

STAGE void retire_contacts(const Fields& f, const Tile& tile, int index) {
  if (f.deforming_world[index].h > 0.0f && f.deforming_world[index].is_stale) retire(f, tile, index);
}

// All links of a robot answer to an impulse on one. Each that may get one therefore takes the whole as that much
// lighter (mass splitting, Tonge 2012).
SLOW_PATH void prepare_particle_rows(const Fields& f, const Tile& tile, int index) {
  DeformingWorld& world = f.deforming_world[index];
  const auto for_each_row = [&](auto contact, auto attachment) {
    for_each_deformable(f, index, [&](const SoftBody& body) {
      for_each_contact(tile, body, contact);
      for (int at = body.own.first_attachment; at < body.next.first_attachment; ++at) attachment(attachment_at(f, at));
    });
  };
  if (world.first_proxy >= 0) {
    for_each_proxy(f, index, [&](int, Proxy& proxy) { proxy.has_contacts = 0, proxy.moved = {}; });
    const auto mark = [&](const auto& row) {
      if (row.node >= 0) proxy_at(f, row.node).has_contacts = 1;
    };
    for_each_row(mark, mark);
    for_each_proxy(f, index, [&](int node, Proxy& proxy) {
      const int root = f.link[tile.body_of(node)].root;
      if (root < 0 || !proxy.has_contacts) return;
      proxy.split = 0.0f;
      for_each_proxy(f, index, [&](int other, const Proxy& sibling) {
        if (sibling.has_contacts && f.link[tile.body_of(other)].root == root) proxy.split += 1.0f;
      });
      foresee(proxy);
    });
  }
  for_each_row(
      [&](ParticleContact& contact) {
        float along = inverse_mass_of(f, contact), across = along;
        if (contact.node >= 0) {
          const Proxy& proxy = proxy_at(f, contact.node);
          const BasisT<float> frame = basis_around(contact.normal);
          along += inverse_mass_along(proxy, contact.arm, frame.z);
          across += inverse_mass_along(proxy, contact.arm, frame.x) + inverse_mass_along(proxy, contact.arm, frame.y);
        }
        contact.normal_mass = mass_from(along), contact.tangent_mass = mass_from(across);
        if (contact.normal_mass == 0.0f) contact.force = 0.0f, contact.friction = {};
        contact.gap -= dot(contact.normal, shift_of(f, contact));
        const Float3 velocity =
            velocity_of(f, contact) - (contact.node < 0 ? contact.arm : Float3{}) - contact.surface_velocity;
        const bool is_at_limit =
            length(contact.friction) >= AT_FRICTION_LIMIT * contact.dynamic_friction * contact.force;
        const bool is_beyond = length(contact.friction) * AT_FRICTION_LIMIT > contact.dynamic_friction * contact.force;
        contact.is_sliding =
            is_at_limit && !is_beyond && length(cross(contact.normal, velocity)) > SLIDING_SPEED * f.scene->meter;
      },
      [&](AttachmentStep& step) {
        float inverse = inverse_mass_of(f, step);
        if (step.node >= 0) {
          const Proxy& proxy = proxy_at(f, step.node);
          const Float3 arm = rotate(proxy.turn, step.lever);
          for (Float3 axis{1.0f, 0.0f, 0.0f}; length_squared(axis) > 0.0f; axis = {0.0f, axis.x, axis.y})
            inverse += inverse_mass_along(proxy, arm, axis);
        }
        step.mass = mass_from(inverse);
        if (step.mass == 0.0f) step.force = {};
      });
  world.is_stale = 0, world.has_contacts = 1, world.age = world.last_h = 0.0f;
}

struct Sweep {
  const Fields& f;
  float h, rate, age, share, meter, forgotten;

  // A contact forgets some of its force before the sweep, which gives a lone one all of it back. But its neighbours'
  // friction then sees a speed that is gone by the end, and a heap would creep. So up to a small depth, all but volumes
  // forget in their own turn. That makes them springs, which also keeps fingers from chattering on a cloth.
  DEVICE float yielded(const ParticleContact& contact) const {
    return min_of(forgotten * contact.force, rate * contact.normal_mass * contact.yielding *
                                                 min_of(contact.force * contact.per_first_force, 2.0f));
  }
  DEVICE void forget(ParticleContact& contact) const { contact.force -= forgotten * contact.force - yielded(contact); }

  // Returns the change of speed that it made, over the one that is too small to matter, squared.
  DEVICE float solve(ParticleContact& contact) const {
    const Float3 own = contact.node < 0 ? contact.arm : Float3{}, velocity = velocity_of(f, contact) - own;
    const Float3 travel = contact.node < 0 ? age * own : at_arm(proxy_at(f, contact.node).moved, contact.arm);
    const float gap = contact.gap + dot(contact.normal, shift_of(f, contact) - travel),
                speed = dot(contact.normal, velocity);
    const float least = gap > 0.0f ? -rate * gap : min_of(-gap * (1.0f / PARTING_TIME), PARTING_SPEED * meter);
    if (speed >= least && contact.force == 0.0f && length_squared(contact.friction) == 0.0f) return 0.0f;
    const float force =
        max_of(contact.force - yielded(contact) + (share * rate) * contact.normal_mass * (least - speed), 0.0f);
    const Float3 sliding = velocity - contact.surface_velocity,
                 slip = sliding - dot(contact.normal, sliding) * contact.normal;
    Float3 friction = contact.friction - (rate * contact.tangent_mass) * slip;
    const float size = length_squared(friction),
                most = force * (contact.is_sliding ? contact.dynamic_friction : contact.static_friction);
    if (size > square(most)) friction = (most / root(size)) * friction;
    contact.is_sliding =
        size > square(most) && root(size) - most > (rate * contact.tangent_mass) * (SLIDING_SPEED * meter);
    const Float3 impulse = h * ((force - contact.force) * contact.normal + (friction - contact.friction));
    contact.force = force, contact.friction = friction;
    apply_impulse(f, contact, impulse);
    return length_squared(impulse) / max_of(square(contact.normal_mass * contact.settled_speed), TINY);
  }

  DEVICE float solve(AttachmentStep& step, float settled_speed) const {
    const Float3 change = step.mass * (step.wanted - velocity_of(f, step));
    step.force += rate * change, apply_impulse(f, step, change);
    return length_squared(change) / max_of(square(step.mass * settled_speed), TINY);
  }
};

DEVICE void aim_attachment(const Fields& f, const Tile& tile, const DeformingWorld& world, int at) {
  AttachmentStep& step = attachment_at(f, at);
  RigidMotion motion({}, step.twist, world.time);
  if (step.node >= 0) {
    const BodyState& state = f.state[tile.body_of(step.node)];
    motion = RigidMotion(proxy_at(f, step.node));
    motion.center -= state.position + rotate(state.rotation, f.body[tile.body_of(step.node)].center);
  }
  step.arm = rotate(motion.turn, step.lever);
  const Float3 error = (step.start - step.arm) + (shift_of(f, step) - motion.center);
  step.wanted = limit_length((-1.0f / PARTING_TIME) * error, ATTACHMENT_SPEED * f.scene->meter);
  if (step.node < 0) step.wanted += at_arm(step.twist, step.arm);
  apply_impulse(f, step, world.h * step.force);
}

STAGE void solve_particle_contacts(const Fields& f, const Tile& tile, int index) {
  DeformingWorld& world = f.deforming_world[index];
  atomic_write(&counts_of(f, tile).has_stale_contacts, 0);
  if (!(world.h > 0.0f)) return;
  if (world.is_stale) prepare_particle_rows(f, tile, index);
  const float h = world.h, forgotten = min_of(h * (FORGETTING / PARTING_TIME), 1.0f);
  const Sweep sweep{f, h, 1.0f / h, world.age, deformable_relaxation(f).contacts, f.scene->meter, forgotten};
  const Range all = deformables_in(f, index);
  const Range attachments{f.deformable[all.begin].first_attachment, f.deformable[all.end].first_attachment};
  const auto sweep_attachments = [&] {
    float worst = 0.0f;
    for (int at = attachments.begin; at < attachments.end; ++at)
      worst = max_of(worst, sweep.solve(attachment_at(f, at),
                                        (SETTLED_DEPTH * SKIN / CONTACT_MARGIN / PARTING_TIME) * world.margin));
    return worst;
  };

  for_each_proxy(f, index, [&](int, Proxy& proxy) { proxy.twist = plus(proxy.twist, h, proxy.drift); });
  for (int at = attachments.begin; at < attachments.end; ++at) aim_attachment(f, tile, world, at);
  for_each_deformable(f, index, [&](const SoftBody& body) {
    for_each_contact(tile, body, [&](ParticleContact& contact) {
      if (contact.force == 0.0f && length_squared(contact.friction) == 0.0f) return;
      count_forces(contact, world.last_h), sweep.forget(contact);
      apply_impulse(f, contact, h * (contact.force * contact.normal + contact.friction));
    });
  });

  float worst = sweep_attachments();
  ParticleContact *first_loaded = nullptr, **end = &first_loaded;
  int loaded = attachments.end - attachments.begin;
  for_each_deformable(f, index, [&](const SoftBody& body) {
    for_each_contact(tile, body, [&](ParticleContact& contact) {
      const float change = sweep.solve(contact);
      if (!(change > 1.0f || forgotten * h * contact.force > contact.normal_mass * contact.settled_speed)) return;
      *end = &contact, end = &contact.next_loaded, ++loaded, worst = max_of(worst, change);
    });
  });
  *end = nullptr;
  const int particles = f.deformable[all.end].first_particle - f.deformable[all.begin].first_particle;
  const int sweeps = min_of(max_of(SWEPT_PER_PARTICLE * particles, LEAST_SWEPT) / max_of(loaded, 1), MOST_SWEEPS);
  for (int i = 0; i < sweeps && worst > 1.0f; ++i) {
    worst = sweep_attachments();
    for (ParticleContact* contact = first_loaded; contact; contact = contact->next_loaded)
      worst = max_of(worst, sweep.solve(*contact));
  }

  world.last_h = h, world.time += h, world.age += h;
  for_each_proxy(f, index, [&](int, Proxy& proxy) {
    proxy.travel = plus(proxy.travel, h, proxy.twist), proxy.moved = plus(proxy.moved, h, proxy.twist);
    const Twist soon = plus(proxy.moved, h, proxy.twist);
    if (proxy.reach > 0.0f && length(soon.linear) + proxy.reach * length(soon.angular) > 0.5f * world.margin)
      world.is_stale = 1;
  });
}

STAGE void check_deformables(const Fields& f, const Tile& tile, int index) {
  if (!deforms(f, index)) return;
  if (!f.deforming_world[index].has_failed) return retire(f, tile, index);
  freeze_world(f, index);
  const Range own = deformables_in(f, index);
  for (int at = f.deformable[own.begin].first_load; at < f.deformable[own.end].first_load; ++at)
    f.deformable_load[at] = {};
}
