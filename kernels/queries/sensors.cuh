// Contact sensors, which read the contact cache. One thread takes a whole world, so its sums always have one order.
#pragma once
#include "deformables/deformable.cuh"
#include "queries/locate.cuh"

// As one side of a contact feels it, over the step.
struct SensedPoint {
  float force;  // along the normal
  Float3 position, normal;
  float separation;
  Float3 friction;  // this point's share
  float duration;   // of the step; 0 if that is not known
  int shape, other;
};

struct SensorRequest {
  const int* first_sensor;   // of each body, or -1
  const int* next_sensor;    // of the same body
  const int* filters;        // [sensors, columns]
  const int* first_filter;   // of each shape's run in `shape_filters`, and the end of the last
  const int* shape_filters;  // those that a shape is in, ascending
  uint64 columns;
  const Range* partners;  // [sensors, columns]: only the members among these shapes count; null for all
  // To sum forces:
  uint64 of_friction;
  Float3 *net, *matrix;  // either may be null
  // To list points, by sensor and column; or without sensors by world, if either shape is in any filter:
  int* cursors;
  SensedPoint* points;  // null while they are only counted
};

// A body that has been teleported since the step senses none of that step's contacts.
DEVICE bool is_displaced(const Fields& f, int shape) {
  return f.shape[shape].body >= 0 && has(f.body_flags[f.shape[shape].body], BodyFlag::DISPLACED);
}

// A contact from before sensing began has only its last substep's forces.
DEVICE ContactLoad load_of(const Fields& f, int index) {
  const Contact& contact = f.contact[index];
  if (contact.sensed) return f.contact_load[index];
  ContactLoad load{{}, {}, contact.friction, 0.0f};
  for (int i = 0; i < 4; ++i) {
    load.normal_forces[i] = contact.normal_forces[i];
    load.gaps[i] = contact.normal_forces[i] > 0.0f ? contact.gap : INFINITE;
  }
  return load;
}

DEVICE Float3 center_of(const Fields& f, int body) {
  return f.state[body].position + rotate(f.state[body].rotation, f.body[body].center);
}

DEVICE float total_force(const ContactLoad& load) {
  return (load.normal_forces[0] + load.normal_forces[1]) + (load.normal_forces[2] + load.normal_forces[3]);
}

// Calls `visit(shape, contact)`. Lists come in the order of a search, which a tree's age and a snapshot's source
// decide, so they are taken by partner instead.
template <class Visit> DEVICE void for_each_contact(const Fields& f, const World& world, Visit visit) {
  const Contact* contacts = f.contact + world.first_contact;
  const auto key = [&](int at) { return uint64(contacts[at].partner) * FIELD_PARTS + contacts[at].part + 1; };
  for (int shape = world.first_shape; shape < world.first_shape + world.shape_count; ++shape) {
    if (f.first_contact[shape] < 0 || is_displaced(f, shape)) continue;
    for (uint64 done = 0;;) {
      int next = -1;
      for (int at = f.first_contact[shape]; at >= 0; at = contacts[at].next) {
        if (key(at) > done && (next < 0 || key(at) < key(next))) next = at;
      }
      if (next < 0) break;
      done = key(next);
      if (!is_displaced(f, contacts[next].partner)) visit(shape, world.first_contact + next);
    }
  }
}

// Calls `visit(shape, rigid shape, load)` for all that the world's deformables felt.
template <class Visit> DEVICE void for_each_load(const Fields& f, int world, Visit visit) {
  for (int index = f.world[world].first_deformable; index < f.world[world + 1].first_deformable; ++index) {
    for (int at = f.deformable[index].first_load; at < f.deformable[index + 1].first_load; ++at) {
      const int other = shape_of_partner(f, world, f.deformable_load[at].partner);
      if (other >= 0 && !is_displaced(f, other)) visit(f.deformable[index].shape, other, f.deformable_load[at]);
    }
  }
}

// Calls `visit(sensor, other shape, sign)`. A shared body is listed in world 0, and senses only that.
template <class Visit>
DEVICE void for_each_sensor(const Fields& f, const SensorRequest& request, int world, int a, int b, Visit visit) {
  for (int side = 0; side < 2; ++side) {
    const int body = f.shape[side ? b : a].body;
    if (body < 0 || request.first_sensor[body] < 0 || (side && f.body[body].world != world)) continue;
    for (int sensor = request.first_sensor[body]; sensor >= 0; sensor = request.next_sensor[sensor])
      visit(sensor, side ? a : b, side ? -1.0f : 1.0f);
  }
}

DEVICE int filter_count(const SensorRequest& request, int shape) {
  return request.first_filter[shape + 1] - request.first_filter[shape];
}

template <class Visit> DEVICE void for_each_cell(const SensorRequest& request, int sensor, int other, Visit visit) {
  const int* filters = request.shape_filters + request.first_filter[other];
  for (uint64 cell = sensor * request.columns; cell < (sensor + 1) * request.columns; ++cell) {
    if (request.partners && (other < request.partners[cell].begin || other >= request.partners[cell].end)) continue;
    const int place = upper_bound(filters, filter_count(request, other), request.filters[cell]);
    if (place && filters[place - 1] == request.filters[cell]) visit(cell);
  }
}

namespace over {
DEVICE Range all_worlds(const Fields& f, const Tile&) { return {0, f.scene->shared_world}; }
}  // namespace over

STAGE void sum_contact_forces(const Fields& f, const Tile&, int world) {
  const SensorRequest& request = request_of<SensorRequest>(f);
  const auto add = [&](int a, int b, Float3 normal, Float3 friction) {
    for_each_sensor(f, request, world, a, b, [&](int sensor, int other, float sign) {
      const Float3 force = sign * (request.of_friction ? friction : normal);
      if (request.net) request.net[sensor] += force;
      if (request.matrix) for_each_cell(request, sensor, other, [&](uint64 cell) { request.matrix[cell] += force; });
    });
  };
  for_each_contact(f, f.world[world], [&](int shape, int index) {
    const ContactLoad load = load_of(f, index);
    add(shape, f.contact[index].partner, total_force(load) * f.contact[index].normal, load.friction);
  });
  for_each_load(f, world, [&](int a, int b, const DeformableLoad& load) { add(a, b, load.normal, load.friction); });
}

// Lists the points that carried a force or are within the contact offsets. Friction acts at the centre of pressure,
// which is the same as sharing it out by the normal forces.
DEVICE void list_points(const Fields& f, const SensorRequest& request, int shape, int index, float sign, uint64 cell) {
  const Contact& contact = f.contact[index];
  const ContactLoad load = load_of(f, index);
  const int body = f.shape[shape].body, other = contact.partner;
  const Float3 center = center_of(f, body);
  for (int i = 0; i < 4; ++i) {
    const float force = load.normal_forces[i], gap = load.gaps[i];
    if (!(force > 0.0f || gap <= f.surface[shape].contact_offset + f.surface[other].contact_offset)) continue;
    const int slot = request.cursors[cell]++;
    if (!request.points) continue;
    request.points[slot] = {
        force,
        f.world[f.shape[shape].world].origin + (center + (contact.points[i] - gap * contact.normal)),
        sign * contact.normal + splat(0.0f),
        gap,
        (sign * force / max_of(total_force(load), TINY)) * load.friction + splat(0.0f),
        load.duration,
        sign > 0.0f ? shape : other,
        sign > 0.0f ? other : shape};
  }
}

STAGE void list_contact_points(const Fields& f, const Tile&, int world) {
  const SensorRequest& request = request_of<SensorRequest>(f);
  const auto for_each_listing = [&](int a, int b, auto list) {
    if (!request.first_sensor) return filter_count(request, a) || filter_count(request, b) ? list(1.0f, world) : void();
    for_each_sensor(f, request, world, a, b, [&](int sensor, int other, float sign) {
      for_each_cell(request, sensor, other, [&](uint64 cell) { list(sign, cell); });
    });
  };
  for_each_contact(f, f.world[world], [&](int shape, int index) {
    for_each_listing(shape, f.contact[index].partner,
                     [&](float sign, uint64 cell) { list_points(f, request, shape, index, sign, cell); });
  });
  // All contacts of a deformable with one shape make one point: their resultant, at the centre of pressure.
  for_each_load(f, world, [&](int a, int b, const DeformableLoad& load) {
    for_each_listing(a, b, [&](float sign, uint64 cell) {
      const int slot = request.cursors[cell]++;
      if (!request.points) return;
      request.points[slot] = {length(load.normal),
                              f.world[world].origin + (1.0f / load.pressure) * load.moment,
                              sign * normalized(load.normal) + splat(0.0f),
                              0.0f,
                              sign * load.friction + splat(0.0f),
                              load.duration,
                              sign > 0.0f ? a : b,
                              sign > 0.0f ? b : a};
    });
  });
}
