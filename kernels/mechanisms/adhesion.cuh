// Adhesion actuators. The force of each is shared evenly among the contact points that its body had in the last step,
// and pulls the two sides of each together. One thread takes a whole world, since any body may be on the other side.
#pragma once
#include "mechanisms/actuators.cuh"
#include "queries/sensors.cuh"

namespace over {
DEVICE Range adhering_worlds(const Fields& f, const Tile& tile) {
  return uses(f, Feature::ADHESION) && has_mechanisms(f, tile) ? worlds(f, tile) : Range{0, 0};
}
}  // namespace over

DEVICE void adhere(const Fields& f, const World& world, int body, float reach, float force) {
  const auto for_each_point = [&](auto visit) {
    for_each_contact(f, world, [&](int shape, int index) {
      const Contact& contact = f.contact[index];
      const int a = f.shape[shape].body, b = f.shape[contact.partner].body;
      if (a != body && b != body) return;
      const ContactLoad load = load_of(f, index);
      for (int i = 0; i < 4; ++i) {
        if (load.gaps[i] < reach) visit(a, b, contact.points[i], contact.normal);
      }
    });
  };
  float count = 0.0f;
  for_each_point([&](int, int, Float3, Float3) { count += 1.0f; });
  for_each_point([&](int a, int b, Float3 arm, Float3 normal) {
    const Float3 pull = (force / count) * normal;
    f.authored_load[a].force -= pull, f.authored_load[a].torque -= cross(arm, pull);
    if (b < 0 || has(f.body_flags[b], BodyFlag::KINEMATIC)) return;
    f.authored_load[b].force += pull, f.authored_load[b].torque += cross(center_of(f, a) - center_of(f, b) + arm, pull);
  });
}

STAGE void add_adhesion(const Fields& f, const Tile&, int world) {
  if (!f.world_step[world].active) return;
  for (int index = f.world[world].first_mechanism; index < f.world[world + 1].first_mechanism; ++index) {
    const Mechanism m(f, index);
    for (int i = 0; i < m.actuator_count(); ++i) {
      const Transmission& transmission = m.transmission(i);
      if (!transmission.adhering_member) continue;
      const float input = input_of(m, i);
      const float force = within(actuator_force(m, i, input, 0.0f, 0.0f).force, m.actuator(i).force_range);
      f.authored_load[m.body(transmission.adhering_member)].force.x += input - input;  // flags one that is not finite
      if (force != 0.0f)
        adhere(f, f.world[world], m.body(transmission.adhering_member),
               transmission.reach + ADHESION_SLACK * f.scene->meter, force);
    }
  }
}
