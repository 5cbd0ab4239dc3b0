// Contact laws: the settings of MuJoCo's geoms and pairs, and the rules by which two geoms mix them (MuJoCo's manual,
// "Contact parameters"). Every other shape has the law in row 0, whose dimension is 0.
#pragma once
#include "core/impedance.cuh"
#include "core/spatial.cuh"
#include "collision/margins.cuh"
#include "collision/materials.cuh"

DEVICE bool has_soft_laws(const Fields& f) { return uses(f, Feature::CONTACT_LAWS) && uses(f, Feature::COMPLIANCE); }

// As surface_twist, for the velocity that a shape has apart from its body.
DEVICE TwistLanes own_surface_twist(const Fields& f, const Tile& tile, Int shape, Vec3 point) {
  const ContactLawLanes law = gather(f.contact_law, gather(f.softness, shape).law_row);
  const PlacedLanes placed = gather(f.placed, tile.placed_of(shape));
  const Vec3 angular = rotate(placed.rotation, law.angular);
  return {rotate(placed.rotation, law.linear) + cross(angular, point - placed.position), angular};
}

template <class R, class I> struct MixedLawT {
  R static_friction, dynamic_friction, torsional_friction, rolling_friction;
  R stiffness, damping;  // k / d and b of the reference acceleration -b v - k gap; no stiffness means a rigid contact
  R near_impedance, far_impedance, width, midpoint, power;
  R cone_scale;  // what a pyramidal cone does to the compliance along the normal
};
using MixedLaw = MixedLawT<float, int>;
using MixedLawLanes = MixedLawT<Real, Int>;

// With a damping ratio below a half.
template <class R, class I> DEVICE auto is_bouncy(const MixedLawT<R, I>& law) {
  return square(law.damping) < law.far_impedance * law.stiffness;
}

// One shape's side of a contact.
struct LawSide {
  const ContactLaw& law;
  const Surface& surface;
  const Softness& softness;

  DEVICE LawSide(const Fields& f, int shape)
      : law(law_of(f, shape)), surface(f.surface[shape]), softness(f.softness[shape]) {}

  DEVICE bool is_geom() const { return law.dimension > 0; }

  // Friction that was written to a tensor must act, so it overrules a dimension of 1 and an explicit pair.
  DEVICE bool is_written() const {
    return surface.dynamic_friction != law.loaded_friction && (law.dimension > 1 || surface.dynamic_friction > 0.0f);
  }
  DEVICE int dimension() const { return !is_geom() ? 3 : is_written() ? max_of(law.dimension, 3) : law.dimension; }

  DEVICE float sliding(bool sticks) const {
    const float own = sticks ? max_of(surface.static_friction, surface.dynamic_friction) : surface.dynamic_friction;
    return is_written() ? own : max_of(own, law.sliding_friction);
  }
};

// Returns the contact's dimension. Between two geoms, that and the coefficients are mixed apart from each other. With
// any other shape, the materials combine as ever, and a geom's priority can only keep the contact frictionless.
DEVICE int mix_friction(const LawSide& a, const LawSide& b, const ContactLaw* pair, MixedLaw& mixed) {
  const bool geoms = a.is_geom() && b.is_geom();
  const int lead = a.law.priority - b.law.priority;
  const auto mix = [&](float of_a, float of_b) {
    if (!geoms) return combine(of_a, of_b, a.surface.friction_mode, b.surface.friction_mode);
    return lead ? (lead > 0 ? of_a : of_b) : combine(of_a, of_b, a.law.friction_mode, b.law.friction_mode);
  };
  int dimension = lead ? (lead > 0 ? a.dimension() : b.dimension()) : max_of(a.dimension(), b.dimension());
  float sticking = mix(a.sliding(true), b.sliding(true)), sliding = mix(a.sliding(false), b.sliding(false));
  float torsional = mix(a.law.torsional_friction, b.law.torsional_friction),
        rolling = mix(a.law.rolling_friction, b.law.rolling_friction);
  if (pair) {
    dimension = pair->dimension, torsional = pair->torsional_friction, rolling = pair->rolling_friction;
    if (a.is_written() || b.is_written())
      dimension = max_of(dimension, 3);
    else
      sticking = sliding = pair->sliding_friction;
  }
  if (dimension >= 3) mixed.static_friction = sticking, mixed.dynamic_friction = sliding;
  if (dimension >= 4) mixed.torsional_friction = torsional;
  if (dimension >= 6) mixed.rolling_friction = rolling;
  if (!geoms) {
    mixed.torsional_friction = mix(a.softness.torsional_friction, b.softness.torsional_friction);
    mixed.rolling_friction = mix(a.softness.rolling_friction, b.softness.rolling_friction);
  }
  return dimension;
}

// `a` and `b` are the same law if one decides alone.
DEVICE void mix_softness(const ContactLaw& a, const ContactLaw& b, int dimension, MixedLaw& mixed) {
  const float total = a.solmix + b.solmix, share = total > 0.0f ? a.solmix / total : 0.5f;
  const bool is_direct = a.solref[0] <= 0.0f || b.solref[0] <= 0.0f;
  if (!((a.is_soft && (is_direct || share > 0.0f)) || (b.is_soft && (is_direct || share < 1.0f)))) return;
  const auto mean = [&](float of_a, float of_b) { return share * of_a + (1.0f - share) * of_b; };
  const auto impedance = [&](int i) { return clamp(mean(a.solimp[i], b.solimp[i]), LEAST_IMPEDANCE, MOST_IMPEDANCE); };
  const float far = mixed.far_impedance = impedance(1);
  mixed.near_impedance = impedance(0), mixed.midpoint = impedance(3);
  mixed.width = mean(a.solimp[2], b.solimp[2]);
  mixed.power = clamp(mean(a.solimp[4], b.solimp[4]), 1.0f, MOST_IMPEDANCE_POWER);
  if (is_direct) {
    mixed.stiffness = -min_of(a.solref[0], b.solref[0]) / square(far);
    mixed.damping = max_of(-min_of(a.solref[1], b.solref[1]), 0.0f) / far;
  } else {
    const float time = far * max_of(mean(a.solref[0], b.solref[0]), max_of(a.least_time, b.least_time));
    mixed.stiffness = 1.0f / max_of(square(time * mean(a.solref[1], b.solref[1])), TINY), mixed.damping = 2.0f / time;
  }
  // Each of a pyramid's 2 (dimension - 1) edges is a spring, with 2 mu^2 (1 + mu^2) / impratio times the compliance.
  const float ratio = max_of(a.pyramid_ratio, b.pyramid_ratio), squared = square(mixed.dynamic_friction);
  mixed.cone_scale = dimension > 1 && ratio > 0.0f ? squared * (1.0f + squared) / (ratio * float(dimension - 1)) : 1.0f;
}

SLOW_PATH MixedLaw mixed_law(const Fields& f, int shape_a, int shape_b) {
  const LawSide a(f, shape_a), b(f, shape_b);
  const ContactLaw* pair = pair_law(f, a.law, b.law);
  MixedLaw mixed{};
  const int dimension = mix_friction(a, b, pair, mixed);
  if (a.softness.stiffness + b.softness.stiffness > 0.0f) return mixed;  // a compliant material decides
  const int lead = a.is_geom() && b.is_geom() ? a.law.priority - b.law.priority : a.law.dimension - b.law.dimension;
  mix_softness(pair ? *pair : lead >= 0 ? a.law : b.law, pair ? *pair : lead <= 0 ? b.law : a.law, dimension, mixed);
  return mixed;
}

DEVICE MixedLawLanes mixed_laws(const Fields& f, Mask lanes, Int a, Int b) {
  MixedLawLanes laws{};
  for_each_lane(lanes, [&](int i) { set_lane(laws, i, mixed_law(f, lane(a, i), lane(b, i))); });
  return laws;
}

DEVICE Real impedance_at(const MixedLawLanes& law, Real depth) {
  return impedance_at(depth, law.near_impedance, law.far_impedance, law.width, law.midpoint, law.power);
}

// The inverse weight W of core/impedance.cuh, or a negative number for a link whose file does not give it. It follows a
// mass that is written.
DEVICE Real inverse_weight(const Fields& f, const Tile& tile, Int shape, Int node) {
  const Int body = select(node < 0, Int(tile.first_body), tile.body_of(node));
  const Real given = gather(f.contact_law, gather(f.softness, shape).law_row).inverse_weight;
  const Real unknown = select(has(gather(f.body_flags, body), BodyFlag::LINK), Real(-INFINITE), Real(1.0f));
  return select(node < 0, Real(0.0f), select(given > 0.0f, given, unknown) / gather(f.body, body).mass);
}

// R / W
DEVICE Real yielding_at(const MixedLawLanes& law, Real impedance) {
  return max_of(law.cone_scale * (1.0f - impedance) / impedance, Real(LEAST_IMPEDANCE));
}

// How the surface of a pair's shape a moves over that of b, at a point of their world.
DEVICE TwistLanes belt_twist(const Fields& f, const Tile& tile, const PairLanes& pair, Mask lanes, const Basis& frame,
                             Vec3 point) {
  const Vec3 on_b = point + origin_of(f, tile, pair.shape_b, pair.world);
  const TwistLanes belts = to_local(
      frame, surface_twist(f, tile, pair.shape_a, lanes, point) - surface_twist(f, tile, pair.shape_b, lanes, on_b));
  if (!uses(f, Feature::CONTACT_LAWS)) return belts;
  const TwistLanes own =
      own_surface_twist(f, tile, pair.shape_a, point) - own_surface_twist(f, tile, pair.shape_b, on_b);
  return select(has_moving_surface(f, pair.shape_a) || has_moving_surface(f, pair.shape_b),
                belts + to_local(frame, own), belts);
}

// The coefficients of friction against rolling, twice, and against spinning. `law` is read only if the scene has laws.
DEVICE Vec3 rolling_friction_of(const Fields& f, const PairLanes& pair, const MixedLawLanes& law) {
  if (uses(f, Feature::CONTACT_LAWS)) return {law.rolling_friction, law.rolling_friction, law.torsional_friction};
  const SoftnessLanes a = gather(f.softness, pair.shape_a), b = gather(f.softness, pair.shape_b);
  const Int mode_a = gather(f.surface, pair.shape_a).friction_mode,
            mode_b = gather(f.surface, pair.shape_b).friction_mode;
  const Real rolling = combine(a.rolling_friction, b.rolling_friction, mode_a, mode_b);
  return {rolling, rolling, combine(a.torsional_friction, b.torsional_friction, mode_a, mode_b)};
}
