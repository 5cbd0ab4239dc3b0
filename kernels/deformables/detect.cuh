// The narrow phase of deformables. Each patch finds its own contacts, in an order that no width of lanes changes.
//
// Against a shape with a distance function, vertices, edges and faces each find their nearest point. Against other
// patches and against triangle meshes, vertices meet faces and edges meet edges.
#pragma once
#include "collision/narrow/mesh_search.cuh"
#include "deformables/closest.cuh"
#include "deformables/contact.cuh"
#include "deformables/obstacles.cuh"

// A point of a facet.
struct Spot {
  int particles[3];
  Float3 weights;
  int count;

  DEVICE float weight(int i) const { return i == 0 ? weights.x : i == 1 ? weights.y : weights.z; }
  template <class Get> DEVICE Float3 mix(Get get) const {
    Float3 sum{};
    for (int i = 0; i < count; ++i) sum += weight(i) * get(particles[i]);
    return sum;
  }
};

template <int CORNERS> DEVICE Spot spot_of(const FacetBatch<CORNERS>& batch, int i, Vec3 weights) {
  const Facet facet = lane(batch.facet, i);
  return {{facet.particles[0], facet.particles[1], facet.particles[2]}, of_lane(weights, i), CORNERS};
}

// What the other side of a contact has in its `holder` if it is attached to this deformable. Bodies are their rows.
DEVICE int holder_of(int deformable) { return -2 - deformable; }

struct Collector {
  const Fields& f;
  const Tile& tile;
  const SoftBody& body;
  int patch;
  BoundsQuery box;
  ParticleContact* contacts;
  int count;

  // Of two contacts that hold one spot the same way, the nearer stays. If there is no room, the farthest goes.
  SLOW_PATH void keep(const ParticleContact& found, bool may_repeat) {
    for (int i = 0; may_repeat && i < count; ++i) {
      ParticleContact& old = contacts[i];
      if (old.facet != found.facet || old.shape != found.shape || dot(old.normal, found.normal) < SAME_NORMAL) continue;
      const bool is_vertex = found.weights[0] == 1.0f && old.weights[0] == 1.0f;
      if (is_vertex || max_of(magnitude(old.weights[0] - found.weights[0]),
                              magnitude(old.weights[1] - found.weights[1])) < SAME_PLACE)
        return void(old = found.gap < old.gap ? found : old);
    }
    if (count < PATCH_CONTACTS) return void(contacts[count++] = found);
    int farthest = 0;
    for (int i = 1; i < count; ++i) farthest = contacts[i].gap > contacts[farthest].gap ? i : farthest;
    if (found.gap < contacts[farthest].gap) contacts[farthest] = found;
  }

  // Adds a side's particles. False if one is attached to the other side, which it then passes through.
  DEVICE bool add_side(ParticleContact& contact, const SoftBody& side, const Spot& spot, float sign, int other) const {
    for (int i = 0; i < spot.count; ++i) {
      const int particle = side.first_moving(tile) + spot.particles[i];
      if (other != NO_BODY && f.particle_step[particle].holder == other) return false;
      if (i && spot.particles[i] == spot.particles[i - 1]) continue;
      contact.particles[contact.count] = particle, contact.weights[contact.count++] = sign * spot.weight(i);
    }
    return true;
  }

  // A facet that has crossed a thin one since the last search is told by the force that had kept them apart.
  DEVICE void finish(ParticleContact& contact, float distance, float thickness, bool may_cross,
                     const Surface& other) const {
    const Float3 force = Memory(tile, body).force_of(contact.key);
    if (may_cross && dot(force, contact.normal) < -0.5f * length(force))
      contact.normal = -contact.normal, distance = -distance;
    contact.gap = distance - thickness, contact.force = max_of(dot(force, contact.normal), 0.0f);
    contact.friction = force - dot(force, contact.normal) * contact.normal;
    contact.static_friction = friction_of(surface_of(body), other, false);
    contact.dynamic_friction = friction_of(surface_of(body), other, true);
    contact.settled_speed = (SETTLED_DEPTH / PARTING_TIME) * body.skin();
    contact.yielding = body.type.dimension < 3 ? contact.settled_speed : 0.0f;
    contact.per_first_force = 1.0f / max_of(contact.force, TINY);
  }

  DEVICE Surface surface_of(const SoftBody& side) const {
    Surface surface = f.surface[side.own.shape];
    surface.static_friction = side.material().static_friction,
    surface.dynamic_friction = side.material().dynamic_friction;
    return surface;
  }

  SLOW_PATH void add(const Obstacle& obstacle, int facet, int part, const Spot& spot, Float3 normal, float distance,
                     float thickness, bool may_cross) {
    ParticleContact contact{};
    const int other = f.shape[obstacle.shape].body;
    if (!(length_squared(normal) > 0.5f) || !add_side(contact, body, spot, 1.0f, other)) return;
    contact.normal = normal, contact.node = obstacle.node, contact.facet = facet, contact.shape = obstacle.shape;
    contact.key = key_of(facet, partner_of(f, body.own.world, obstacle.shape), part);
    finish(contact, distance, thickness, may_cross, f.surface[obstacle.shape]);
    contact.point = spot.mix([&](int i) { return body.place(i); }) - distance * normal;
    contact.arm = contact.point - obstacle.motion.center;
    if (obstacle.node < 0) contact.arm = at_arm(obstacle.motion.twist, contact.arm);
    if (other >= 0 && has(f.body_flags[other], BodyFlag::BELT)) {
      const Vec3 point = in_lanes(contact.point + origin_of(f, tile, obstacle.shape, body.own.world));
      contact.surface_velocity = of_lane(surface_twist(f, tile, obstacle.shape, !Mask{}, point).linear, 0);
    }
    keep(contact, spot.count == 3 || !obstacle.has_distances());
  }

  // Neighbours in one surface are always near each other, and collide only as it folds.
  SLOW_PATH void add(const SoftBody& side, int facet, int part, const Spot& own, const Spot& other, Float3 normal,
                     float distance, bool may_cross) {
    float thickness = body.skin() + side.skin();
    if (side.index == body.index && body.type.dimension) {
      const auto rest = [&](int i) { return body.rest()[i].position; };
      const float apart = length(own.mix(rest) - other.mix(rest));
      const bool are_neighbours = apart < NEIGHBOURHOOD * body.type.spacing + thickness;
      if (are_neighbours && distance > NEIGHBOURS_CLOSING * apart) return;
      thickness = min_of(thickness, NEIGHBOURS_APART * apart);
    }
    ParticleContact contact{};
    if (!add_side(contact, body, own, 1.0f, holder_of(side.index)) ||
        !add_side(contact, side, other, -1.0f, holder_of(body.index)))
      return;
    contact.normal = length_squared(normal) > 0.5f ? normal : Float3{0.0f, 0.0f, 1.0f};
    contact.node = -1, contact.facet = facet, contact.shape = side.own.shape;
    contact.key = key_of(facet, partner_of(f, body.own.world, side.own.shape), part);
    finish(contact, distance, thickness, may_cross, surface_of(side));
    keep(contact, true);
  }

  static constexpr int NO_BODY = -1;
};

// Distance is convex along an edge, so it is least where its slope changes sign. At a kink, the normal is the blend of
// those on either side that is square to the edge. An edge that lies along a flat side and overhangs its rim is held at
// that rim, which is where the slope passes a small tilt.
DEVICE void collide_edges(Collector& found, const Obstacle& obstacle, const FacetBatch<2>& edges, float reach) {
  const Vec3 way = edges.corners[1] - edges.corners[0];
  Distance low = obstacle.distance(edges.corners[0]);
  if (!any(edges.lanes && low.value - length(way) < reach)) return;
  Distance high = obstacle.distance(edges.corners[1]);
  Real from = 0.0f, to = 1.0f, falling = dot(low.normal, way), rising = dot(high.normal, way), at = 0.0f, value = 0.0f;
  const Real tilt = 0.5f * SUPPORT_TILT * length(way);
  const Mask is_sharp = rising - falling > 2.0f * tilt;
  const Real level = select(is_sharp && falling > -tilt, tilt, select(is_sharp && rising < tilt, -tilt, Real(0.0f)));
  const Real bulged = min_of(low.value, high.value) - LEAST_BULGE * found.body.type.spacing;
  const Real wanted = select(is_sharp, Real(reach), min_of(bulged, Real(reach)));
  Mask lanes = edges.lanes && falling < level && rising > level && low.value - length(way) < reach;
  for (int i = 0;; ++i) {
    // The tangents at the two ends meet below the least distance.
    at = clamp((high.value - low.value - rising * to + falling * from) / (falling - rising), from, to);
    value = low.value + falling * (at - from);
    if (!any(lanes = lanes && value < wanted)) return;
    if (i == EDGE_BISECTIONS) break;
    const Real middle = 0.5f * (from + to);
    const Distance here = obstacle.distance(edges.corners[0] + middle * way);
    const Real slope = dot(here.normal, way);
    const Mask falls = slope < level;
    from = select(falls, middle, from), to = select(falls, to, middle);
    falling = select(falls, slope, falling), rising = select(falls, rising, slope);
    low = {select(falls, here.value, low.value), select(falls, here.normal, low.normal), 0.0f};
    high = {select(falls, high.value, here.value), select(falls, high.normal, here.normal), 0.0f};
  }
  const Vec3 blend = low.normal + clamp(falling / (falling - rising), 0.0f, 1.0f) * (high.normal - low.normal);
  for_each_lane(lanes && length_squared(blend) > square(SAME_PLACE), [&](int i) {
    found.add(obstacle, lane(edges.number, i), 0, spot_of(edges, i, {1.0f - at, at, 0.0f}),
              of_lane(normalized(blend), i), lane(value / length(blend), i), found.body.type.radius, false);
  });
}

// A convex shape meets the inside of a face with its support point. Those of tilted normals give a flat side's corners.
DEVICE void collide_faces(Collector& found, const Obstacle& obstacle, const FacetBatch<3>& faces, float reach) {
  const Placed& placed = obstacle.placed;
  const PlacedLanes wide{
      in_lanes(placed.position), 0.0f, in_lanes(placed.rotation), in_lanes(placed.half_extents), 0.0f, zero3(), 0.0f};
  const CoreLanes core(found.f, Int(obstacle.shape), wide, zero3());
  const Vec3 across = cross(faces.corners[1] - faces.corners[0], faces.corners[2] - faces.corners[0]);
  const Mask behind = dot(core.position - faces.corners[0], across) < 0.0f;
  const Basis frame = basis_around(select(behind, -1.0f, 1.0f) * normalized(-across));
  const float growth = placed.radius + placed.rest_offset;
  Mask lanes = faces.lanes && length_squared(frame.z) > 0.5f;
  if (found.body.type.dimension == 3) lanes = lanes && !behind;
  constexpr int PARTS = 5;
  Mask meets[PARTS] = {}, meets_any{};
  Vec3 all_weights[PARTS];
  Real distances[PARTS];
  for (int part = 0; part < (obstacle.kind == ShapeKind::SPHERE ? 1 : PARTS) && any(lanes); ++part) {
    const float tilt = part ? part % 2 ? SUPPORT_TILT : -SUPPORT_TILT : 0.0f;
    const Vec3 point = core.support(frame.z + Real(tilt) * (part > 2 ? frame.x : frame.y), lanes);
    const Real distance = dot(faces.corners[0] - point, frame.z) - growth;
    if (part == 0) lanes = lanes && distance < reach && distance > -found.body.margin();
    const Vec3 weights = projected_weights(point, faces.corners, across);
    Mask inside = lanes && distance < reach && least(weights) > 0.0f;
    // A long, thin shape may have its centre on one side of the face's plane, and touch it from the other.
    if (any(inside))
      inside = inside && dot(obstacle.distance(point + (distance + growth) * frame.z).normal, frame.z) > 0.0f;
    Mask bulges = inside, is_sharp{};
    for (int i = 0; i < 3 && any(inside); ++i) {
      const Distance corner = obstacle.distance(faces.corners[i]);
      bulges = bulges && distance < corner.value - LEAST_BULGE * found.body.type.spacing;
      is_sharp = is_sharp || dot(corner.normal, frame.z) < 1.0f - 0.5f * square(SUPPORT_TILT);
    }
    meets[part] = bulges || (inside && is_sharp), all_weights[part] = weights, distances[part] = distance;
    meets_any = meets_any || meets[part];
  }
  for_each_lane(meets_any, [&](int i) {
    for (int part = 0; part < PARTS; ++part) {
      if (bits(meets[part]) >> i & 1)
        found.add(obstacle, lane(faces.number, i), part, spot_of(faces, i, all_weights[part]), of_lane(frame.z, i),
                  lane(distances[part], i), found.body.type.radius, false);
    }
  });
}

SLOW_PATH void collide_by_distances(Collector& found, const Obstacle& obstacle) {
  const SoftBody& body = found.body;
  const float reach = body.type.radius + body.margin();
  const Float3 middle = 0.5f * (found.box.low + found.box.high);
  if (lane(obstacle.distance(in_lanes(middle)).bound, 0) > length(found.box.high - middle) + body.margin()) return;
  for_each_batch<1>(body, found.patch, [&](const FacetBatch<1>& vertices) {
    const Distance own = obstacle.distance(vertices.corners[0]);
    for_each_lane(vertices.lanes && own.value < reach, [&](int i) {
      found.add(obstacle, lane(vertices.number, i), 0, spot_of(vertices, i, {1.0f, 0.0f, 0.0f}), of_lane(own.normal, i),
                lane(own.value, i), body.type.radius, false);
    });
  });
  if (obstacle.kind == ShapeKind::PLANE || body.type.dimension == 0) return;
  for_each_batch<2>(body, found.patch,
                    [&](const FacetBatch<2>& edges) { collide_edges(found, obstacle, edges, reach); });
  if (obstacle.kind == ShapeKind::MESH) return;
  for_each_batch<3>(body, found.patch,
                    [&](const FacetBatch<3>& faces) { collide_faces(found, obstacle, faces, reach); });
}

template <int CORNERS> DEVICE BoundsQuery box_around(const Float3 (&corners)[CORNERS], float growth) {
  BoundsQuery box{corners[0], corners[0], {}};
  UNROLL for (int i = 1; i < CORNERS; ++i) box.low = -greater(-box.low, -corners[i]),
                                           box.high = greater(box.high, corners[i]);
  return {box.low - splat(growth), box.high + splat(growth), {}};
}

DEVICE Mask is_within(Real share) { return share > 0.0f && share < 1.0f; }

// `wings` are the far corners of its neighbours, or its own where it has none. `up` is zero but for a height field.
SLOW_PATH void collide_with_triangle(Collector& found, const Obstacle& obstacle, int triangle,
                                     const Float3 (&corners)[3], const Float3 (&wings)[3], Float3 up) {
  const SoftBody& body = found.body;
  const float thickness = body.skin() + obstacle.placed.rest_offset, reach = thickness + body.margin();
  const Float3 front = normalized(cross(corners[1] - corners[0], corners[2] - corners[0]));
  const Vec3 wide[3] = {in_lanes(corners[0]), in_lanes(corners[1]), in_lanes(corners[2])};
  const bool is_solid = length_squared(up) > 0.0f;
  const BoundsQuery box = box_around(corners, is_solid ? reach + body.type.spacing : reach);
  for_each_batch<1>(body, found.patch, [&](const FacetBatch<1>& vertices) {
    if (!any(vertices.meets(box))) return;
    const NearestOnFace near(vertices.corners[0], wide);
    const Mask sunk = is_solid ? sign_of(dot(front, up)) * dot(near.apart, in_lanes(front)) <= 0.0f : Mask{};
    const Real distance = select(sunk, -1.0f, 1.0f) * length(near.apart);
    const Vec3 normal =
        select(sunk || distance == 0.0f, in_lanes(sign_of(dot(front, up)) * front), normalized(near.apart));
    for_each_lane(vertices.meets(box) && distance < reach && (near.is_inside || !sunk), [&](int i) {
      found.add(obstacle, lane(vertices.number, i), triangle, spot_of(vertices, i, {1.0f, 0.0f, 0.0f}),
                of_lane(normal, i), lane(distance, i), thickness, !is_solid && bits(near.is_inside) >> i & 1);
    });
  });
  for (int side = 0; side < 3 && body.type.dimension; ++side) {
    const Float3 ends[2] = {corners[side], corners[(side + 1) % 3]}, wing = wings[side] - ends[0];
    const bool is_rim = length_squared(wings[side] - corners[(side + 2) % 3]) == 0.0f;
    if (!is_rim && magnitude(dot(wing, front)) < FLAT_WING * length(wing)) continue;
    // An edge or a corner is the nearest part of the mesh only along normals that lead away from its triangles.
    const auto is_exposed = [&](Vec3 normal) {
      return max_of(dot(normal, in_lanes(normalized(wing))),
                    dot(normal, in_lanes(normalized(corners[(side + 2) % 3] - ends[0])))) < FLAT_WING;
    };
    const BoundsQuery edge_box = box_around(ends, reach);
    for_each_batch<2>(body, found.patch, [&](const FacetBatch<2>& edges) {
      if (!any(edges.meets(edge_box))) return;
      const NearestOnEdges near(edges.corners, {wide[side], wide[(side + 1) % 3]});
      const Vec3 normal = normalized(near.apart);
      for_each_lane(edges.meets(edge_box) && is_within(near.s) && length(near.apart) < reach && is_exposed(normal),
                    [&](int i) {
                      found.add(obstacle, lane(edges.number, i), 3 * triangle + side,
                                spot_of(edges, i, {1.0f - near.s, near.s, 0.0f}), of_lane(normal, i),
                                lane(length(near.apart), i), thickness, false);
                    });
    });
    const BoundsQuery corner_box = box_around<1>({ends[0]}, reach);
    for_each_batch<3>(body, found.patch, [&](const FacetBatch<3>& faces) {
      if (!any(faces.meets(corner_box))) return;
      const NearestOnFace near(wide[side], faces.corners);
      const Vec3 normal = normalized(-near.apart);
      for_each_lane(faces.meets(corner_box) && near.is_inside && length(near.apart) < reach && is_exposed(normal),
                    [&](int i) {
                      found.add(obstacle, lane(faces.number, i), 3 * triangle + side, spot_of(faces, i, near.weights),
                                of_lane(normal, i), lane(length(near.apart), i), thickness, false);
                    });
    });
  }
}

DEVICE void collide_with_mesh(Collector& found, const Obstacle& obstacle) {
  const Fields& f = found.f;
  const Mesh& mesh = f.mesh[f.shape[obstacle.shape].asset];
  const Float3 stretch = f.sizing[obstacle.shape].stretch, middle = 0.5f * (found.box.low + found.box.high);
  const Float3 half = found.box.high - middle + splat(0.5f * found.body.margin() + obstacle.placed.rest_offset);
  const Float3 center = obstacle.axes.to_local(middle - obstacle.placed.position);
  const Float3 extent = basis_of(inverse(obstacle.placed.rotation)).extent_of(half);
  const BoundsQuery query{reciprocals(stretch) * (center - extent), reciprocals(stretch) * (center + extent), {}};
  search_tree(triangle_bounds(f), mesh.first_node, mesh.triangle_count, query, [&](int index) {
    const Triangle& triangle = f.triangle[mesh.first_triangle + index];
    const auto place = [&](int vertex) {
      return obstacle.placed.position +
             obstacle.axes.to_world(stretch * f.mesh_vertex[mesh.first_vertex + vertex].position);
    };
    Float3 corners[3], wings[3];
    for (int i = 0; i < 3; ++i) corners[i] = place(triangle.corners[i]);
    for (int i = 0; i < 3; ++i) wings[i] = triangle.wings[i] < 0 ? corners[(i + 2) % 3] : place(triangle.wings[i]);
    collide_with_triangle(found, obstacle, index, corners, wings, mesh.solid_up * obstacle.axes.z);
  });
}

// A search finds shapes in no fixed order, so they are sorted, a handful at a time.
DEVICE void collide_with_shapes(Collector& found) {
  constexpr int HANDFUL = 16;
  const Fields& f = found.f;
  const Float3 growth = splat(0.5f * found.body.margin());
  uint64 sorted[HANDFUL + 1], done = 0;
  for (int count = HANDFUL; count == HANDFUL; done = sorted[HANDFUL - 1]) {
    count = 0;
    search_obstacles(f, found.body, {found.box.low - growth, found.box.high + growth, {}}, [&](int shape) {
      const uint64 rank = uint64(f.shape[shape].stage_order + 1) << 32 | unsigned(shape);
      if (rank <= done) return;
      int at = count;
      for (; at > 0 && sorted[at - 1] > rank; --at) sorted[at] = sorted[at - 1];
      sorted[at] = rank, count = min_of(count + 1, HANDFUL);
    });
    for (int i = 0; i < count; ++i) {
      const Obstacle obstacle(f, found.tile, found.body.own.world, int(unsigned(sorted[i])));
      if (obstacle.is_foreseen(found.tile))
        obstacle.has_distances() ? collide_by_distances(found, obstacle) : collide_with_mesh(found, obstacle);
    }
    if (count < HANDFUL) break;
  }
}

DEVICE void collide_facets(Collector& found, const SoftBody& side, float reach, const FacetBatch<1>& vertices,
                           const FacetBatch<3>& faces) {
  const NearestOnFace near(vertices.corners[0], faces.corners);
  const Real distance = length(near.apart);
  // What is behind a volume's face has sunk in, unless it is the far side of that very volume.
  const Mask sunk = side.type.dimension == 3 ? dot(near.apart, near.normal) <= 0.0f : Mask{};
  const Mask counts = side.index == found.body.index ? !sunk : !sunk || near.is_inside;
  const Vec3 normal = select(sunk, near.normal, normalized(near.apart));
  for_each_lane(faces.lanes && distance < reach && counts, [&](int i) {
    found.add(side, lane(vertices.number, i), lane(faces.number, i), spot_of(vertices, i, {1.0f, 0.0f, 0.0f}),
              spot_of(faces, i, near.weights), of_lane(normal, i), lane(select(sunk, -distance, distance), i),
              side.type.dimension < 3 && bits(near.is_inside) >> i & 1);
  });
}

DEVICE void collide_facets(Collector& found, const SoftBody& side, float reach, const FacetBatch<2>& own,
                           const FacetBatch<2>& other) {
  const NearestOnEdges near(own.corners, other.corners);
  const Mask crossing = is_within(near.s) && is_within(near.t);
  const Real distance = length(near.apart);
  Mask lanes = own.lanes && distance < reach;
  if (found.body.type.dimension > 1 || side.type.dimension > 1)
    lanes = lanes && pass_each_other(own.corners, other.corners);
  const Vec3 normal = normalized(near.apart);
  for_each_lane(lanes, [&](int i) {
    found.add(side, lane(own.number, i), lane(other.number, i), spot_of(own, i, {1.0f - near.s, near.s, 0.0f}),
              spot_of(other, i, {1.0f - near.t, near.t, 0.0f}), of_lane(normal, i), lane(distance, i),
              bits(crossing) >> i & 1);
  });
}

// Pairs of facets whose boxes meet. Few do among those of two patches, so they are queued until they fill the lanes.
template <int OWN, int OTHER> class FacetPairs {
 public:
  DEVICE FacetPairs(Collector& found_, const SoftBody& side_)
      : found(found_),
        side(side_),
        reach(found.body.skin() + side.skin() + 0.5f * (found.body.margin() + side.margin())) {}

  // Leaves out those that share a particle.
  DEVICE void add(int patch) {
    const Facets mine(found.body, found.patch, OWN - 1), theirs(side, patch, OTHER - 1);
    const FacetBoxes own(found.tile, found.body, found.patch, OWN - 1), other(found.tile, side, patch, OTHER - 1);
    const int bound = side.own.first_bound + patch;
    const Float3 growth = splat(reach - side.skin() - 0.5f * side.margin());
    const BoundsQuery box{
        patch_bounds(found.f).corner(0, bound) - growth, patch_bounds(found.f).corner(3, bound) + growth, {}};
    uint64 near = 0;
    for (int first = 0; first < mine.count; first += LANES)
      near |= uint64(bits(own.batch<OWN>(first).meets(box))) << first;
    if (!(near &= (uint64(1) << mine.count) - 1)) return;
    const bool is_own = side.index == found.body.index, are_grains = is_own && !side.type.dimension;
    uint64 partners[MOST_PATCH_FACETS], paired = 0;
    for (int first = 0; first < theirs.count; first += LANES) {
      auto others = other.batch<OTHER>(first);
      others.low = others.low - splat<Real>(reach), others.high = others.high + splat<Real>(reach);
      const Mask real = lane_numbers() + first < theirs.count;
      for (uint64 left = near; left; left &= left - 1) {
        const int i = lowest_bit(left);
        Mask lanes = real && others.meets(own.of(i));
        if (are_grains) {
          lanes = lanes && others.particles[0] > own.particles(0)[i];
        } else if (is_own) {
          Mask shares{};
          UNROLL for (int k = 0; k < OWN * OTHER; ++k) shares =
              shares || others.particles[k % OTHER] == own.particles(k / OTHER)[i];
          lanes = lanes && !shares;
        }
        uint64 more = uint64(bits(lanes)) << first;
        if (OWN == OTHER && is_own && !are_grains && patch == found.patch) more &= ~uint64(1) << i;
        partners[i] = first ? partners[i] | more : more, paired |= uint64(more != 0) << i;
      }
    }
    for (; paired; paired &= paired - 1) {
      const int i = lowest_bit(paired);
      for (uint64 left = partners[i]; left; left &= left - 1, ++count)
        queue[0][count] = mine.first + i, queue[1][count] = theirs.first + lowest_bit(left);
      if (count >= FULL) collide();
    }
  }

  SLOW_PATH void collide() {
    for (int first = 0; first < count; first += LANES) {
      const Mask lanes = lane_numbers() + first < count;
      const auto facets = [&](int end) { return select(lanes, load_lanes(queue[end] + first), Int(queue[end][0])); };
      collide_facets(found, side, reach, FacetBatch<OWN>(found.body, facets(0), lanes),
                     FacetBatch<OTHER>(side, facets(1), lanes));
    }
    count = 0;
  }

 private:
  static constexpr int FULL = 2 * PARTICLE_RUN;  // for any width of lanes, since it sets the order of the contacts
  Collector& found;
  const SoftBody& side;
  float reach;
  int count = 0, queue[2][FULL + MOST_PATCH_FACETS];
};

STAGE void find_particle_contacts(const Fields& f, const Tile& tile, int index) {
  const SoftBody body(f, f.patch_owner[index]);
  if (!is_bounded(tile, body)) return;
  const int patch = index - body.own.first_patch, bound = body.own.first_bound + patch;
  const BoundsQuery box{patch_bounds(f).corner(0, bound), patch_bounds(f).corner(3, bound), {}};
  Collector found{f, tile, body, patch, box, contacts_of(tile, body, patch), 0};
  collide_with_shapes(found);
  for_each_deformable(f, body.own.world, [&](const SoftBody& side) {
    const int a = min_of(body.own.shape, side.own.shape), b = max_of(body.own.shape, side.own.shape);
    // Contacts with itself would keep a volume that is inside out from turning back.
    if (a == b ? !body.type.self_collision || body.step().is_inverted : is_filtered(f, a, b)) return;
    FacetPairs<1, 3> with_faces(found, side);
    FacetPairs<2, 2> with_edges(found, side);
    const int own = body.type.dimension, theirs = side.type.dimension;
    // A pair of edges is found by the earlier one. A grain meets a surface by its faces alone.
    const bool meets_edges = side.index >= body.index && (own * theirs > 0 || own + theirs < 2);
    search_patches(side, box, [&](int other) {
      if (a == b && lie_flat(body, patch, other)) return;
      if (theirs > 1) with_faces.add(other);
      if (meets_edges && (a != b || !own || other >= patch)) with_edges.add(other);
    });
    with_faces.collide(), with_edges.collide();
  });
  f.patch_step[index].contact_count = found.count;
}
