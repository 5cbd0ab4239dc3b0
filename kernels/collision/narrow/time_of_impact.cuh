// The manifold of a pair over the coming step.
//
// Shapes that are still apart get points too, so that the solver can stop them just as they meet. If they will have
// moved sideways by then, the normal of today would deflect a near miss and spoil a glancing hit. So the pair is
// looked at again where it is due to meet, and the gaps are counted back from there. For a shape that turns fast
// that is foreseen too; then each look advances only as far as the fastest point could safely go.
#pragma once
#include "collision/narrow/manifold.cuh"

// How the two shapes turn in the step, about their bodies' centres. Zero unless that has to be foreseen.
template <class R, class I> struct TurningT {
  Vec3T<R> angle_a, angle_b, arm_a, arm_b;  // the arms lead from the centres to the shapes
  I looks;
};

template <class R, class I, class M> DEVICE TouchT<R, I> select(M mask, const TouchT<R, I>& a, const TouchT<R, I>& b) {
  TouchT<R, I> touch{
      select(mask, a.normal, b.normal), select(mask, a.distance, b.distance), {}, {}, select(mask, a.spread, b.spread)};
  UNROLL for (int i = 0; i < 4; ++i) {
    touch.points[i] = select(mask, a.points[i], b.points[i]), touch.gaps[i] = select(mask, a.gaps[i], b.gaps[i]);
  }
  return touch;
}

template <class R, class I, class M>
DEVICE void turn_shape(PlacedT<R, I>& shape, M mask, QuatT<R> rotation, Vec3T<R> angle, Vec3T<R> arm) {
  const QuatT<R> turn = from_rotation_vector(angle);
  shape.position = select(mask, shape.position + displacement(turn, arm), shape.position);
  shape.rotation = select(mask, turn * rotation, rotation);
}

// `sidestep` is the sideways travel, in sizes, from which a second look is worth its cost; a plane never needs one.
// With `swapped`, the manifold is the one that shape b sees.
template <class R, class I, class M, class Collide>
DEVICE ManifoldT<R, I> manifold_at_impact(ShapePairT<R, I> shapes, const TurningT<R, I>& turning, M lanes, M swapped,
                                          float sidestep, Collide collide) {
  const PlacedT<R, I> a = shapes.a, b = shapes.b;
  const Vec3T<R> travel = a.travel - b.travel;
  const R rest = a.rest_offset + b.rest_offset;
  const M turns = length_squared(turning.angle_a) + length_squared(turning.angle_b) > 0.0f;
  R swing = 0.0f;
  if (any(turns)) {
    swing = length(turning.angle_a) * (length(turning.arm_a) + length(a.half_extents)) +
            length(turning.angle_b) * (length(turning.arm_b) + length(b.half_extents));
  }

  TouchT<R, I> touch;
  R time = 0.0f;  // in steps
  ROLLED for (int look = 0; look <= MAX_CCD_LOOK_AHEADS; ++look) {
    const TouchT<R, I> seen = collide(shapes, lanes);
    touch = look ? select(lanes, seen, touch) : seen;
    if (sidestep == INFINITE) break;
    const R closing = -dot(travel, touch.normal), gap = touch.distance - rest, wait = gap / (closing + swing);
    const M strays =
        gap > 0.0f && wait * wait * (length_squared(travel) - closing * closing) > square(sidestep * shapes.size);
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
      (a.reach + b.reach) + (magnitude(dot(a.travel, touch.normal)) + magnitude(dot(b.travel, touch.normal)));
  const Vec3T<R> across = time * travel - touch.distance * touch.normal;
  ManifoldT<R, I> manifold{
      select(swapped, -touch.normal, touch.normal), 0, {}, {}, select(swapped, -across, across), 0.0f, touch.spread};
  UNROLL for (int i = 0; i < 4; ++i) {
    const Vec3T<R> on_a = touch.points[i] - time * travel, on_b = touch.points[i] - touch.gaps[i] * touch.normal;
    R closing = -dot(travel, touch.normal);
    if (any(turns)) {
      // A shape may have gone past one triangle through the next. No turning brings it to that one from behind.
      const M passed = closing < 0.0f && dot(a.position - on_b, touch.normal) < 0.0f;
      const Vec3T<R> swept = cross(turning.angle_a, on_a - a.position + turning.arm_a) -
                             cross(turning.angle_b, on_b - b.position + turning.arm_b);
      closing = select(turns && !passed, closing - dot(swept, touch.normal), closing);
    }
    const R gap = (touch.gaps[i] - rest) + time * closing;
    const M kept = touch.gaps[i] < INFINITE && gap <= margin && !(time > 0.0f && closing <= 0.0f);
    manifold.points[i] = select(kept, select(swapped, on_b, on_a), splat(R(0.0f)));
    manifold.gaps[i] = select(kept, gap, R(INFINITE));
    manifold.count = select(kept, I(i + 1), manifold.count);
  }
  return manifold;
}
