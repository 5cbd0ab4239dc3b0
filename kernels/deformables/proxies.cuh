// How deformables and rigid bodies push each other. Within a substep, a proxy stands for each body or link that a
// deformable may touch. It has the body's twist and Delassus block W, and the acceleration that all else gave the body
// in the last substep. The impulse P that it collects is then an external one to the rigid solver, whose joints stay
// exactly as they are. If the body's true response is r W, the error of the next P falls by sqrt(1 - r), for r < 4 / 3.
//
// A solver defines these stages: `prepare_proxies` and `begin_microsteps`, which call `prepare_coupling` and
// `begin_coupling`; and its own, which add `proxy_push` to each body's external impulse in a substep.
#pragma once
#include "deformables/deformable.cuh"

struct Proxy {
  int next;
  float reach;  // from the centre of mass to the farthest point that may be touched
  float split;  // how many links of its robot have contacts, and take it for their own
  int has_contacts;
  float response[6][6];
  Float3 center;       // at the start of the substep
  QuatT<float> turn;   // from the start of the step to then
  Twist start, twist;  // at the start of the substep, and now
  Twist drift;         // its acceleration by all else
  Twist travel;        // in this substep
  Twist moved;         // since the contacts were found
  Twist impulse, last_impulse;
  ProxyMemory last;
};
static_assert(sizeof(Proxy) <= 4 * PROXY_WIDTH, "the field table gives a proxy too few words");

DEVICE Proxy& proxy_at(const Fields& f, int node) {
  return *reinterpret_cast<Proxy*>(f.proxy + uint64(node) * PROXY_WIDTH);
}

template <class Visit> DEVICE void for_each_proxy(const Fields& f, int world, Visit visit) {
  for (int node = f.deforming_world[world].first_proxy; node >= 0; node = proxy_at(f, node).next)
    visit(node, proxy_at(f, node));
}

// a + scale b
DEVICE Twist plus(const Twist& a, float scale, const Twist& b) {
  return {a.linear + scale * b.linear, a.angular + scale * b.angular};
}

DEVICE Float3 at_arm(const Twist& twist, Float3 arm) { return twist.linear + cross(twist.angular, arm); }

DEVICE Twist response_to(const Proxy& proxy, const Twist& impulse) {
  const auto row = [&](int i) {
    const float* w = proxy.response[i];
    return dot(Float3{w[0], w[1], w[2]}, impulse.linear) + dot(Float3{w[3], w[4], w[5]}, impulse.angular);
  };
  return {proxy.split * Float3{row(0), row(1), row(2)}, proxy.split * Float3{row(3), row(4), row(5)}};
}

DEVICE void push_proxy(Proxy& proxy, Float3 arm, Float3 impulse) {
  const Twist wrench{impulse, cross(arm, impulse)};
  proxy.impulse = plus(proxy.impulse, 1.0f, wrench), proxy.twist = plus(proxy.twist, 1.0f, response_to(proxy, wrench));
}

DEVICE float inverse_mass_along(const Proxy& proxy, Float3 arm, Float3 direction) {
  return max_of(dot(direction, at_arm(response_to(proxy, {direction, cross(arm, direction)}), arm)), 0.0f);
}

DEVICE QuatT<float> turned_by(Float3 angle, QuatT<float> rotation) {
  return length_squared(angle) > 0.0f ? normalized(from_rotation_vector(angle) * rotation) : rotation;
}

// A body that has no proxy keeps its twist through the step.
struct RigidMotion {
  Float3 center;
  QuatT<float> turn;  // since the start of the step
  Twist twist;

  DEVICE RigidMotion(Float3 start, const Twist& twist_, float time)
      : center(start + time * twist_.linear), turn(turned_by(time * twist_.angular, {{}, 1.0f})), twist(twist_) {}
  DEVICE explicit RigidMotion(const Proxy& proxy)
      : center(proxy.center + proxy.travel.linear),
        turn(turned_by(proxy.travel.angular, proxy.turn)),
        twist(proxy.twist) {}
};

DEVICE bool is_immovable(int flags) {
  return has(flags, BodyFlag::KINEMATIC | BodyFlag::ANCHORED | BodyFlag::DISABLED);
}

// The matrix with this upper half, as a Sym6 orders it.
DEVICE void set_response(Proxy& proxy, const float (&upper)[21]) {
  for (int j = 0, k = 0; j < 6; ++j) {
    for (int i = 0; i <= j; ++i) proxy.response[i][j] = proxy.response[j][i] = upper[k++];
  }
}

template <class Response> DEVICE void set_free_response(Proxy& proxy, const Response& body) {
  const Float3 m = body.inverse_mass;
  const Sym3T<float> i = body.inverse_inertia;
  const float upper[21] = {m.x, 0, m.y, 0, 0, m.z, 0, 0, 0, i.xx, 0, 0, 0, i.xy, i.yy, 0, 0, 0, i.xz, i.yz, i.zz};
  set_response(proxy, upper);
}
