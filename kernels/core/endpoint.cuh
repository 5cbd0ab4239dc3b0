// A point of a rigid body at which a contact or a joint acts, and how the body responds to an impulse there.
#pragma once
#include "core/spatial.cuh"

using Impulse = Spatial;
using Delassus = Sym6;  // W in (change of twist) = W (impulse)

struct Endpoint {
  Int node;
  Vec3 arm;  // from the centre of mass to the contact
  ResponseLanes response;

  DEVICE TwistLanes at_contact(const TwistLanes& twist) const { return twist_at(twist, arm); }

  // For a free body. The row of J for a direction e is (e, arm x e), or (0, e) for a rotation about it.
  DEVICE Delassus delassus(const Basis& frame) const {
    const Vec3 levers[6] = {cross(arm, frame.x), cross(arm, frame.y), cross(arm, frame.z), frame.x, frame.y, frame.z};
    Delassus w;
    UNROLL for (int j = 0; j < 6; ++j) {
      const Vec3 turn = response.inverse_inertia * levers[j];
      UNROLL for (int i = 0; i <= j; ++i) w(i, j) = dot(levers[i], turn);
    }
    UNROLL for (int j = 0; j < 3; ++j) {
      UNROLL for (int i = 0; i <= j; ++i) w(i, j) += dot(levers[3 + i], response.inverse_mass * levers[3 + j]);
    }
    return w;
  }

  // The same, along the world's axes.
  DEVICE Delassus delassus() const {
    const Vec3 linear = response.inverse_mass;
    const Sym3 angular = response.inverse_inertia;
    Delassus w{};
    w(0, 0) = linear.x, w(1, 1) = linear.y, w(2, 2) = linear.z;
    w(3, 3) = angular.xx, w(4, 4) = angular.yy, w(5, 5) = angular.zz;
    w(3, 4) = angular.xy, w(3, 5) = angular.xz, w(4, 5) = angular.yz;
    return delassus_at(w, arm);
  }

  DEVICE TwistLanes pushed(const TwistLanes& twist, const Impulse& impulse) const {
    return {twist.linear + response.inverse_mass * impulse.linear,
            twist.angular + response.inverse_inertia * (impulse.angular + cross(arm, impulse.linear))};
  }
};
