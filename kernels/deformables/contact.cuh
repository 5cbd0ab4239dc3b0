// A contact of a deformable, and what is remembered of it. One kind serves every pair: it keeps
//
//   gap + n . (sum of w_i shift_i - the rigid side's travel) >= 0,
//
// with the signed barycentric weights w of up to four particles. The normal and the weights hold until it is found
// anew.
#pragma once
#include "deformables/patches.cuh"

struct ParticleContact {
  int particles[4];  // in the tile's scratch
  float weights[4];
  int count;
  Float3 normal;  // towards the side with the positive weights
  float gap;
  int node;                 // of the rigid side's proxy, or -1
  Float3 arm;               // from that one's centre of mass; without one, the rigid side's velocity
  Float3 surface_velocity;  // of a conveyor
  float normal_mass, tangent_mass;
  float static_friction, dynamic_friction;
  int is_sliding;
  float force;
  Float3 friction;
  float settled_speed;    // an error that is too small to go on for
  float yielding;         // the speed up to which it gives way in its own solution; see `Sweep::forget`
  float per_first_force;  // the inverse of that which it was found with
  ParticleContact* next_loaded;
  int facet, shape, key;
  Float3 point;
  float force_sum;  // these two are impulses since it was found
  Float3 friction_sum;
};
static_assert(sizeof(ParticleContact) * PATCH_CONTACTS <= 4 * PARTICLE_CONTACT_WIDTH, "a patch has too few words");

DEVICE ParticleContact* contacts_of(const Tile& tile, const SoftBody& body, int patch) {
  float* words = body.f.particle_contact + uint64(body.first_moving_patch(tile) + patch) * PARTICLE_CONTACT_WIDTH;
  return reinterpret_cast<ParticleContact*>(words);
}

template <class Visit> DEVICE void for_each_contact(const Tile& tile, const SoftBody& body, Visit visit) {
  const PatchStep* steps = body.f.patch_step + body.own.first_patch;
  for (int patch = 0; patch < body.type.patch_count; ++patch) {
    if (!steps[patch].contact_count) continue;
    ParticleContact* contacts = contacts_of(tile, body, patch);
    for (int i = 0; i < steps[patch].contact_count; ++i) visit(contacts[i]);
  }
}

// Positive, and made of numbers within one world.
DEVICE int key_of(int facet, int partner, int part) {
  unsigned key = 0;
  const int words[3] = {facet, partner, part};
  UNROLL for (int i = 0; i < 3; ++i) key = (key + unsigned(words[i])) * 0x9e3779b1u, key ^= key >> 15;
  return max_of(int(key >> 1), 1);
}

// A deformable's hash table of forces, with linear probing. They are the warm start of contacts that are found again.
struct Memory {
  ContactMemory* slots;
  int size;

  DEVICE Memory(const Tile& tile, const SoftBody& body)
      : slots(body.f.step_memory + uint64(body.first_moving(tile)) * STEP_MEMORY_WIDTH),
        size((body.next.first_particle - body.own.first_particle) * STEP_MEMORY_WIDTH) {}

  // The key's own slot, or else an empty one if there is any.
  DEVICE ContactMemory& slot_of(int key) const {
    int at = int(uint64(key) * size >> 31);
    for (int left = size; left > 0 && slots[at].key != key && slots[at].key != 0; --left)
      at = at + 1 < size ? at + 1 : 0;
    return slots[at];
  }

  DEVICE Float3 force_of(int key) const {
    const ContactMemory& slot = slot_of(key);
    return slot.key == key ? slot.force : Float3{};
  }
};
