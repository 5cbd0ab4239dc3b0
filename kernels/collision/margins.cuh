// What collision detection needs of the contact laws: margins, explicit pairs, and whether a surface moves.
#pragma once
#include "core/tile.cuh"

// A shape is thicker by its margin, and its contacts are stored out to its reach.
DEVICE void add_margins(const Fields& f, Int shape, Real& rest_offset, Real& reach) {
  const Int law = gather(f.softness, shape).law_row;
  const ContactLawLanes own = gather(f.contact_law, law);
  rest_offset += own.margin, reach += own.reach;
}

DEVICE const ContactLaw& law_of(const Fields& f, int shape) { return f.contact_law[f.softness[shape].law_row]; }

// The law of the explicit pair that two shapes make, if they do.
DEVICE const ContactLaw* pair_law(const Fields& f, const ContactLaw& a, const ContactLaw& b) {
  for (int i = 0; b.pair_count && i < a.pair_count; ++i) {
    if (f.contact_law[a.first_pair + i].key == b.key) return f.contact_law + (a.first_pair + i);
  }
  return nullptr;
}

// What the margin of an explicit pair adds to those of its shapes, which it replaces.
DEVICE Real extra_margin(const Fields& f, Mask lanes, Int a, Int b) {
  const auto is_paired = [&](Int shape) {
    return gather(f.contact_law, gather(f.softness, shape).law_row).pair_count > 0;
  };
  float extra[LANES] = {};
  for_each_lane(lanes && is_paired(a) && is_paired(b), [&](int i) {
    const ContactLaw &law_a = law_of(f, lane(a, i)), &law_b = law_of(f, lane(b, i));
    if (const ContactLaw* pair = pair_law(f, law_a, law_b)) extra[i] = pair->margin - (law_a.margin + law_b.margin);
  });
  return load_lanes(extra);
}

DEVICE Mask has_moving_surface(const Fields& f, Int shape) {
  const ContactLawLanes law = gather(f.contact_law, gather(f.softness, shape).law_row);
  return length_squared(law.linear) + length_squared(law.angular) > 0.0f;
}
