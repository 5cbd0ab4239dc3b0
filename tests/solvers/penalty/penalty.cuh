// Penalty contacts, F = m (-k gap - c v) along the normal, and semi-implicit Euler. Nothing rotates, and only side a of
// a contact moves. A contact's age and a body's odometer stand for the state that a real solver would keep.
#pragma once
#include "collision/contact_cache.cuh"
#include "state/commit.cuh"
#include "state/worlds.cuh"

constexpr float STIFFNESS = 2500.0f, DAMPING = 50.0f;  // over the mass

STAGE void compute_forces(const Fields& f, const Tile& tile, int item) {
  const int index = f.pair_list[item], body = tile.body_of(f.pair[index].node_a), previous = f.pair[index].previous;
  const Manifold& manifold = f.manifold[index];
  const float gap = manifold.count ? manifold.gaps[0] : INFINITE, speed = dot(f.state[body].linear, manifold.normal);
  const float force = gap < 0.0f ? f.body[body].mass * max_of(-STIFFNESS * gap - DAMPING * speed, 0.0f) : 0.0f;
  f.spring[index] = {force, previous < 0 ? 1 : f.contact_history[previous].age + 1};
}

// A stage of its own, because it overwrites the contacts that the one before reads.
STAGE void store_forces(const Fields& f, const Tile& tile, Batch items) {
  const Int index = gather(f.pair_list, items.index);
  const ManifoldLanes manifold = gather(f.manifold, index);
  const SpringLanes spring = gather(f.spring, index);
  ContactLanes contact{};
  contact.partner = gather(f.pair, index).shape_b, contact.part = gather(f.pair, index).part;
  contact.normal = manifold.normal, contact.gap = manifold.gaps[0], contact.normal_forces[0] = spring.force;
  contact.response_time = tile.launch.dt;  // an explicit spring wants its gap from the start of the step
  store_contacts(f, tile, index, items.active && manifold.count > 0, contact, {spring.age});
}

DEVICE Force contact_force(const Fields& f, const Tile& tile, int body) {
  Force sum{};
  const Span shapes = f.body_shapes[body];
  for (int shape = shapes.first; may_touch(f, tile) && shape < shapes.first + shapes.count; ++shape) {
    for (int at = f.first_pair[tile.placed_of(shape)]; at >= 0; at = f.pair[at].next) {
      if (f.manifold[at].count) sum.force += f.spring[at].force * f.manifold[at].normal;
    }
  }
  return sum;
}

STAGE void advance(const Fields& f, const Tile& tile, Nodes nodes) {
  const Int index = tile.body_of(nodes.index), flags = gather(f.body_flags, index);
  const BodyLanes body = gather(f.body, index);
  const Mask moves = nodes.active && gather(f.world_step, body.world).active != 0 && !has(flags, UNSOLVED);
  ForceLanes contacts{zero3()};
  for_each_lane(moves, lane_numbers(), [&](int i) { set_lane(contacts, i, contact_force(f, tile, lane(index, i))); });
  BodyStateLanes state = gather(f.state, index);
  const Real dt = tile.launch.dt;
  const ExternalLoad load = external_load(f, tile, index, body.mass, flags, gather(f.world, body.world), state.position);
  state.linear += dt * (load.acceleration + (1.0f / body.mass) * contacts.force);
  state.position += dt * state.linear;
  scatter(f.odometer, index, moves, gather(f.odometer, index) + dt * length(state.linear));
  commit_nodes(f, tile, nodes, moves, dt * state.linear, [&](const BodyStateLanes&, const BodyLanes&) { return state; });
}

STAGE void reset_odometer(const Fields& f, const Tile&, int body) {
  if (has(f.world_edits[f.body[body].world], WorldEdit::RESET)) f.odometer[body] = 0.0f;
}
