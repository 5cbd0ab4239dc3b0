// One side of a contact. The contact solver knows a node only through these three operations: read its twist at the
// contact, give its response to a wrench there, and apply one. Here a node is a free body.
#pragma once
#include "core/tile.cuh"

DEVICE TwistLanes operator+(const TwistLanes& a, const TwistLanes& b) {
  return {a.linear + b.linear, a.angular + b.angular};
}
DEVICE TwistLanes operator-(const TwistLanes& a, const TwistLanes& b) {
  return {a.linear - b.linear, a.angular - b.angular};
}
DEVICE TwistLanes operator*(Real s, const TwistLanes& a) { return {s * a.linear, s * a.angular}; }
DEVICE TwistLanes select(Mask mask, const TwistLanes& a, const TwistLanes& b) {
  return {select(mask, a.linear, b.linear), select(mask, a.angular, b.angular)};
}
DEVICE TwistLanes to_local(const Basis& frame, const TwistLanes& a) {
  return {frame.to_local(a.linear), frame.to_local(a.angular)};
}

// A linear and an angular impulse about the contact.
struct Impulse {
  Vec3 linear, angular;
  friend DEVICE Impulse operator-(const Impulse& a) { return {-a.linear, -a.angular}; }
};
DEVICE Impulse to_world(const Basis& frame, const Impulse& a) {
  return {frame.to_world(a.linear), frame.to_world(a.angular)};
}

// The symmetric matrix W in (change of twist) = W (impulse), in the contact's frame: linear x, y, z, then angular.
struct Mobility {
  Real upper[21];
  DEVICE Real& operator()(int i, int j) { return upper[place(i, j)]; }
  DEVICE Real operator()(int i, int j) const { return upper[place(i, j)]; }
  DEVICE static int place(int i, int j) { return i < j ? j * (j + 1) / 2 + i : i * (i + 1) / 2 + j; }
};

struct Endpoint {
  Int node;
  Vec3 arm;  // from the centre of mass to the contact
  ResponseLanes response;

  DEVICE TwistLanes at_contact(const TwistLanes& twist) const {
    return {twist.linear + cross(twist.angular, arm), twist.angular};
  }

  // W = J M^-1 J^T, where the row of J for a direction e is (e, arm x e), or (0, e) for a turn about it.
  DEVICE Mobility mobility(const Basis& frame) const {
    const Vec3 levers[6] = {cross(arm, frame.x), cross(arm, frame.y), cross(arm, frame.z), frame.x, frame.y, frame.z};
    Mobility w;
    UNROLL for (int j = 0; j < 6; ++j) {
      const Vec3 turn = response.inverse_inertia * levers[j];
      UNROLL for (int i = 0; i <= j; ++i) w(i, j) = dot(levers[i], turn);
    }
    UNROLL for (int j = 0; j < 3; ++j) {
      UNROLL for (int i = 0; i <= j; ++i) w(i, j) += dot(levers[3 + i], response.inverse_mass * levers[3 + j]);
    }
    return w;
  }

  DEVICE TwistLanes pushed(const TwistLanes& twist, const Impulse& impulse) const {
    return {twist.linear + response.inverse_mass * impulse.linear,
            twist.angular + response.inverse_inertia * (impulse.angular + cross(arm, impulse.linear))};
  }
};
