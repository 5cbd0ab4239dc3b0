// Box against box: the separating axis test on 15 axes (Gottschalk 1996), then the incident face clipped to the
// reference face. The separation along an axis n is |n.d| - sum |n.a_i| - sum |n.b_i|, for half edges a_i and b_i.
// There are no branches: every possible corner of the overlap is computed, in b's frame, and masked.
#pragma once
#include "collision/narrow/plane.cuh"
#include "collision/narrow/round.cuh"

// The best of the nine axes that lie across an edge of each box.
DEVICE SeparatingAxis best_edge_axis(const Basis& a, Vec3 half_a, Vec3 half_b, Vec3 offset) {
  const Vec3 edges[3] = {a.x, a.y, a.z};
  const Real halves[3] = {half_a.x, half_a.y, half_a.z};
  SeparatingAxis best{zero3(), -INFINITE};
  UNROLL for (int i = 0; i < 3; ++i) {
    // Component k of each of these belongs to the axis (b's edge k) x (a's edge i).
    const Vec3 e = edges[i], e1 = next_axis(next_axis(e)), e2 = next_axis(e), along = cross(e, offset);
    const Vec3 sine_squared = e1 * e1 + e2 * e2;
    const Vec3 extent = next_axis(next_axis(half_b)) * magnitudes(e2) + next_axis(half_b) * magnitudes(e1) +
                        halves[(i + 1) % 3] * magnitudes(edges[(i + 2) % 3]) +
                        halves[(i + 2) % 3] * magnitudes(edges[(i + 1) % 3]);
    const auto challenge = [&](Vec3 axis, Real squared, Real distance, Real radius) {
      const Real scale = 1.0f / root(squared);
      best.challenge(squared > PARALLEL_SINE_SQUARED, (sign_of(distance) * scale) * axis,
                     (magnitude(distance) - radius) * scale);
    };
    challenge({0.0f, -e.z, e.y}, sine_squared.x, along.x, extent.x);
    challenge({e.z, 0.0f, -e.x}, sine_squared.y, along.y, extent.y);
    challenge({-e.y, e.x, 0.0f}, sine_squared.z, along.z, extent.z);
  }
  return best;
}

// The corners of the overlap of a face with the rectangle |x| <= half_x, |y| <= half_y, each with its z as its gap.
DEVICE void clip_to_rectangle(const BoxFace& face, Real half_x, Real half_y, Candidate<Real> (&corners)[12]) {
  const auto corner = [](Mask valid, Vec3 point) {
    return Candidate<Real>{point, select(valid, point.z, Real(INFINITE))};
  };
  UNROLL for (int i = 0; i < 2; ++i) {
    const Vec3 along = i ? face.v : face.u, aside = i ? face.u : face.v, rate = safe_reciprocals(along);
    const Real reach_x = half_x * magnitude(rate.x), reach_y = half_y * magnitude(rate.y);
    UNROLL for (int side = 0; side < 2; ++side) {
      const Vec3 middle = side ? face.center + aside : face.center - aside;
      const Real x = -middle.x * rate.x, y = -middle.y * rate.y;
      const Real enter = max_of(max_of(x - reach_x, y - reach_y), Real(-1.0f));
      const Real leave = min_of(min_of(x + reach_x, y + reach_y), Real(1.0f));
      corners[4 * i + 2 * side] = corner(enter <= leave, middle + enter * along);
      corners[4 * i + 2 * side + 1] = corner(enter <= leave, middle + leave * along);
    }
  }
  const Real scale = 1.0f / (face.u.x * face.v.y - face.u.y * face.v.x);
  UNROLL for (int i = 0; i < 4; ++i) {
    const Real x = i & 1 ? half_x : -half_x, y = i & 2 ? half_y : -half_y, dx = x - face.center.x,
               dy = y - face.center.y;
    const Real u = (dx * face.v.y - dy * face.v.x) * scale, v = (dy * face.u.x - dx * face.u.y) * scale;
    corners[8 + i] =
        corner(magnitude(u) <= 1.0f && magnitude(v) <= 1.0f, {x, y, face.center.z + u * face.u.z + v * face.v.z});
  }
}

DEVICE ContactPoints collide_box_box(const Fields&, const ShapePair& pair, Mask wanted) {
  const Basis world = basis_of(pair.b.rotation), a = basis_of(inverse(pair.b.rotation) * pair.a.rotation);
  const Basis b{{1.0f, 0.0f, 0.0f}, {0.0f, 1.0f, 0.0f}, {0.0f, 0.0f, 1.0f}};
  const Vec3 half_a = pair.a.half_extents, half_b = pair.b.half_extents;
  const Vec3 offset = world.to_local(pair.a.position - pair.b.position), offset_in_a = a.to_local(offset);
  const Basis spans{magnitudes(a.x), magnitudes(a.y), magnitudes(a.z)};
  const Vec3 faces_b = magnitudes(offset) - half_b - spans.to_world(half_a);
  const Vec3 faces_a = magnitudes(offset_in_a) - half_a - spans.to_local(half_b);

  const Real preference = FACE_PREFERENCE * pair.size;
  SeparatingAxis axis = best_face_axis(faces_b, offset);
  const SeparatingAxis face_a = best_face_axis(faces_a, offset_in_a), edge = best_edge_axis(a, half_a, half_b, offset);
  const Mask a_wins = face_a.separation > axis.separation + preference;
  axis.challenge(a_wins, a.to_world(face_a.direction), face_a.separation);
  const Mask edge_wins = edge.separation > axis.separation + preference;
  axis.challenge(edge_wins, edge.direction, edge.separation);
  ContactPoints contacts = single_point<Int>(world.to_world(axis.direction), pair.a.position, Real(INFINITE));
  contacts.distance = axis.separation, contacts.spread = spread_of(Real(4.0f));
  const Mask near = wanted && axis.separation < pair.margin;
  if (!any(near)) return contacts;

  // The reference face is the one that lies flattest to the axis. An edge contact is then one corner of the overlap.
  const Vec3 normal_in_a = a.to_local(axis.direction);
  const Mask on_a =
      (a_wins && !edge_wins) || (edge_wins && greatest(magnitudes(normal_in_a)) > greatest(magnitudes(axis.direction)));
  const auto pick = [&](Mask first, const Basis& one, const Basis& other) {
    return Basis{select(first, one.x, other.x), select(first, one.y, other.y), select(first, one.z, other.z)};
  };
  const Basis reference = pick(on_a, a, b);
  const Vec3 outwards = select(on_a, -normal_in_a, axis.direction), half = select(on_a, half_a, half_b);
  const Vec3 z = dominant_axis(outwards), x = next_axis(z), y = next_axis(x);
  const Basis frame{reference.to_world(x), reference.to_world(y), reference.to_world(signs(outwards) * z)};
  const Vec3 origin = select(on_a, offset, zero3()) + dot(z, half) * frame.z;
  const BoxFace incident =
      face_towards(pick(on_a, b, a), select(on_a, half_b, half_a), select(on_a, axis.direction, -axis.direction));
  const Vec3 incident_center = select(on_a, zero3(), offset) + incident.center - origin;

  Candidate<Real> corners[12], kept[4];
  const Real slack = CLIP_SLACK * pair.size, cosine = dot(z, magnitudes(outwards));
  clip_to_rectangle({frame.to_local(incident_center), frame.to_local(incident.u), frame.to_local(incident.v)},
                    dot(x, half) + slack, dot(y, half) + slack, corners);
  // A box that slides over the seam between two others barely overlaps the second one's side. That is no wall.
  const Vec3 sideways = select(on_a, faces_a, faces_b);
  const Mask solid = near && max_of(dot(x, sideways), dot(y, sideways)) < -GRAZE * pair.size;
  UNROLL for (int i = 0; i < 12; ++i) {
    const Real gap = cosine * corners[i].gap;
    corners[i].gap = select(solid && gap < pair.margin, gap, Real(INFINITE));
  }
  reduce_to_four(corners, 12, pair.size, kept);
  UNROLL for (int i = 0; i < 4; ++i) {
    const Vec3 point{kept[i].point.x, kept[i].point.y, select(on_a, Real(0.0f), kept[i].point.z)};
    contacts.points[i] = pair.b.position + world.to_world(origin + frame.to_world(point));
    contacts.gaps[i] = kept[i].gap;
  }
  return contacts;
}
