// Speculative contacts (Catto, "Continuous Collision", 2013), taken at the time of impact.
//
// Shapes that are still apart get points too, so that the solver can stop them just as they meet. If they will have
// moved sideways by then, the present normal would deflect a near miss and spoil a glancing hit. So the pair is
// collided again by conservative advancement (Mirtich 1996), t += gap / (closing speed + spin x radius), and its gaps
// are counted back from there.
#pragma once
#include "collision/narrow/manifold.cuh"

// How the two shapes turn in the step, about their bodies' centres. Zero unless that has to be foreseen.
template <class R, class I> struct TurningT {
  Vec3T<R> angle_a, angle_b, arm_a, arm_b;  // the arms lead from the centres to the shapes
  I looks;
};

template <class R, class I, class M>
DEVICE ContactPointsT<R, I> select(M mask, const ContactPointsT<R, I>& a, const ContactPointsT<R, I>& b) {
  ContactPointsT<R, I> contacts{
      select(mask, a.normal, b.normal), select(mask, a.distance, b.distance), {}, {}, select(mask, a.spread, b.spread)};
  UNROLL for (int i = 0; i < 4; ++i) {
    contacts.points[i] = select(mask, a.points[i], b.points[i]), contacts.gaps[i] = select(mask, a.gaps[i], b.gaps[i]);
  }
  return contacts;
}

template <class R, class I, class M>
DEVICE void turn_shape(PlacedT<R, I>& shape, M mask, QuatT<R> rotation, Vec3T<R> angle, Vec3T<R> arm) {
  const QuatT<R> turn = from_rotation_vector(angle);
  shape.position = select(mask, shape.position + displacement(turn, arm), shape.position);
  shape.rotation = select(mask, turn * rotation, rotation);
}

// `tangent_travel`, in sizes, is the sideways travel from which a second pass is worth its cost; a plane needs none.
// With `swapped`, the manifold is the one that shape b sees.
template <class R, class I, class M, class Collide>
DEVICE ManifoldT<R, I> manifold_at_impact(ShapePairT<R, I> shapes, const TurningT<R, I>& turning, M lanes, M swapped,
                                          float tangent_travel, Collide collide) {
  const PlacedT<R, I> a = shapes.a, b = shapes.b;
  const Vec3T<R> travel = a.travel - b.travel;
  const R rest = a.rest_offset + b.rest_offset;
  const M turns = length_squared(turning.angle_a) + length_squared(turning.angle_b) > 0.0f;
  R swing = 0.0f;
  if (any(turns)) {
    swing = length(turning.angle_a) * (length(turning.arm_a) + length(a.half_extents)) +
            length(turning.angle_b) * (length(turning.arm_b) + length(b.half_extents));
  }

  ContactPointsT<R, I> contacts;
  R time = 0.0f;  // in steps
  ROLLED for (int look = 0; look <= MAX_CCD_LOOK_AHEADS; ++look) {
    const ContactPointsT<R, I> seen = collide(shapes, lanes);
    contacts = look ? select(lanes, seen, contacts) : seen;
    if (tangent_travel == INFINITE) break;
    const R closing = -dot(travel, contacts.normal), gap = contacts.distance - rest, wait = gap / (closing + swing);
    const M strays =
        gap > 0.0f && wait * wait * (length_squared(travel) - closing * closing) > square(tangent_travel * shapes.size);
    lanes = lanes && turning.looks > look && gap < (1.0f - time) * (closing + swing) && gap > 0.0f &&
            (strays || (turns && gap > TURNING_REACH * shapes.size));
    if (!any(lanes)) break;
    time = select(lanes, time + wait, time);
    shapes.a.position = a.position + time * travel, shapes.b.position = b.position;
    if (any(turns)) {
      turn_shape(shapes.a, turns, a.rotation, time * turning.angle_a, turning.arm_a);
      turn_shape(shapes.b, turns, b.rotation, time * turning.angle_b, turning.arm_b);
    }
  }

  const R margin =
      (a.reach + b.reach) + (magnitude(dot(a.travel, contacts.normal)) + magnitude(dot(b.travel, contacts.normal)));
  const Vec3T<R> across = time * travel - contacts.distance * contacts.normal;
  ManifoldT<R, I> manifold{select(swapped, -contacts.normal, contacts.normal),
                           0,
                           {},
                           {},
                           select(swapped, -across, across),
                           0.0f,
                           contacts.spread};
  UNROLL for (int i = 0; i < 4; ++i) {
    const Vec3T<R> on_a = contacts.points[i] - time * travel,
                   on_b = contacts.points[i] - contacts.gaps[i] * contacts.normal;
    R closing = -dot(travel, contacts.normal);
    if (any(turns)) {
      // A shape may have passed one triangle by going through the next. Rotation cannot make it hit that one from
      // behind.
      const M passed = closing < 0.0f && dot(a.position - on_b, contacts.normal) < 0.0f;
      const Vec3T<R> swept = cross(turning.angle_a, on_a - a.position + turning.arm_a) -
                             cross(turning.angle_b, on_b - b.position + turning.arm_b);
      closing = select(turns && !passed, closing - dot(swept, contacts.normal), closing);
    }
    const R gap = (contacts.gaps[i] - rest) + time * closing;
    const M kept = contacts.gaps[i] < INFINITE && gap <= margin && !(time > 0.0f && closing <= 0.0f);
    manifold.points[i] = select(kept, select(swapped, on_b, on_a), splat(R(0.0f)));
    manifold.gaps[i] = select(kept, gap, R(INFINITE));
    manifold.count = select(kept, I(i + 1), manifold.count);
  }
  return manifold;
}
