// The contact cache (persistent manifolds): what touching pairs keep from one step to the next.
//
// Each shape has a linked list of its contacts. A Contact holds geometry and forces, which collision and sensors read.
// Beside it lies a ContactHistory, which is the solver's own. A pair finds both through `previous`.
#pragma once
#include "collision/broad/tree.cuh"

DEVICE Int previous_contacts(const Fields& f, Mask lanes, const PairLanes& pair) {
  const Int heads = gather(f.first_contact, pair.shape_a);
  int found[LANES] = {};
  for_each_lane(lanes = lanes && heads >= 0, [&](int i) {
    const int first = f.world[lane(pair.world, i)].first_contact;
    const Contact* contacts = f.contact + first;
    int at = lane(heads, i);
    while (at >= 0 && (contacts[at].partner != lane(pair.shape_b, i) || contacts[at].part != lane(pair.part, i)))
      at = contacts[at].next;
    found[i] = at < 0 ? -1 : first + at;
  });
  return any(lanes) ? select(lanes, load_lanes(found), Int(-1)) : Int(-1);
}

// Which of a manifold's points takes over from one of the last step.
template <int N> DEVICE Int nearest_point(const Vec3 (&points)[N], const Mask (&used)[N], Vec3 old) {
  Real nearest = INFINITE;
  Int found = 0;
  UNROLL for (int i = 0; N > 1 && i < N; ++i) {
    const Real distance = length_squared(points[i] - old);
    const Mask nearer = used[i] && distance < nearest;
    nearest = select(nearer, distance, nearest), found = select(nearer, Int(i), found);
  }
  return found;
}

// A solver calls this for the pairs that it has solved, once it has read all that it needs of the last step's contacts.
DEVICE void store_contacts(const Fields& f, const Tile& tile, Int pairs, Mask lanes, const ContactLanes& contact,
                           const ContactHistoryLanes& history) {
  scatter(f.contact, tile.contact_of(pairs), lanes, contact);
  scatter(f.contact_history, tile.contact_of(pairs), lanes, history);
  for_each_lane(lanes, pairs, [&](int pair) { f.pair[pair].has_contact = 1; });
}

DEVICE void copy_history(const Fields& f, void* sources, int source, void* targets, int target) {
  for (int i = 0; i < f.scene->history_words; ++i)
    history_at(f, targets, target)[i] = history_at(f, sources, source)[i];
}

// A sleeping shape searches for no pairs, but keeps its contacts: they warm-start it when it wakes.
DEVICE int keep_contacts(const Fields& f, const Tile& tile, int a) {
  const World& world = f.world[f.shape[a].world];
  int head = -1;
  for (int at = f.first_contact[a]; at >= 0; at = f.contact[world.first_contact + at].next) {
    const int slot = atomic_add(&f.world_step[f.shape[a].world].pair_count, 1, tile.concurrent);
    if (slot >= world.contact_capacity) continue;
    const int pair = tile.pair_of(world.first_contact + slot);
    f.kept_contact[pair] = f.contact[world.first_contact + at];
    if (f.kept_contact[pair].sensed) f.kept_load[pair] = f.contact_load[world.first_contact + at];
    copy_history(f, f.contact_history, world.first_contact + at, f.kept_history, pair);
    f.pair[pair].next = head, f.pair[pair].kind = PairKind::ASLEEP, f.pair[pair].has_contact = 1;
    head = pair;
  }
  return head;
}

DEVICE void link_contacts_of(const Fields& f, const Tile& tile, int shape) {
  const int world = f.shape[shape].world;
  if (!f.world_step[world].active) return;
  int head = -1;
  for (int pair = f.first_pair[tile.placed_of(shape)]; pair >= 0; pair = f.pair[pair].next) {
    if (!f.pair[pair].has_contact) continue;
    if (f.pair[pair].kind == PairKind::ASLEEP) {
      f.contact[tile.contact_of(pair)] = f.kept_contact[pair];
      if (f.kept_contact[pair].sensed) f.contact_load[tile.contact_of(pair)] = f.kept_load[pair];
      copy_history(f, f.kept_history, pair, f.contact_history, tile.contact_of(pair));
    }
    f.contact[tile.contact_of(pair)].next = head;
    head = tile.contact_of(pair) - f.world[world].first_contact;
  }
  f.first_contact[shape] = head;
}

STAGE void link_contacts(const Fields& f, const Tile& tile, Batch shapes) {
  shapes.index = in_order_of_work(f, tile, shapes.index);
  const Mask has_any =
      gather(f.first_pair, tile.placed_of(shapes.index)) >= 0 || gather(f.first_contact, shapes.index) >= 0;
  for_each_lane(shapes.active && has_any, shapes.index, [&](int shape) { link_contacts_of(f, tile, shape); });
}
