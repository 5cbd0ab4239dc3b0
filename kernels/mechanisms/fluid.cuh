// The forces of a fluid on a body, by MuJoCo's two models (its manual, "Fluid forces"). Both have Stokes's drag, which
// is linear in the speed, and a quadratic one. The first takes the body for the box that has its inertia. The second
// takes each geom for an ellipsoid, and adds lift and the gyroscopic effects of added mass.
#pragma once
#include "mechanisms/mechanism.cuh"

constexpr float PI = 3.14159265f;

DEVICE Float3 others_product(Float3 a) { return next_axis(a) * next_axis(next_axis(a)); }
DEVICE Float3 diagonal_of(const Sym3T<float>& a) { return {a.xx, a.yy, a.zz}; }
DEVICE float sum_of(Float3 a) { return a.x + a.y + a.z; }
DEVICE Float3 fourth_power(Float3 a) { return (a * a) * (a * a); }

// All these are along the axes of the box or the ellipsoid, and about its centre.
DEVICE Screw stokes_drag(float viscosity, float diameter, const Screw& twist) {
  return (-PI * viscosity * diameter) * Screw{3.0f * twist.linear, square(diameter) * twist.angular};
}

DEVICE Screw box_drag(const Member& fluid, const Body& body, const Screw& twist) {
  const Float3 squares = (6.0f / body.mass) * (splat(sum_of(body.moments)) - 2.0f * body.moments);
  const Float3 box{root(max_of(squares.x, 0.0f)), root(max_of(squares.y, 0.0f)), root(max_of(squares.z, 0.0f))};
  const Float3 fourth = fourth_power(box), swept = box * (next_axis(fourth) + next_axis(next_axis(fourth)));
  const Screw quadratic{0.5f * others_product(box) * magnitudes(twist.linear) * twist.linear,
                        (1.0f / 64.0f) * swept * magnitudes(twist.angular) * twist.angular};
  return stokes_drag(fluid.viscosity, sum_of(box) / 3.0f, twist) + -fluid.density * quadratic;
}

struct FluidLoad {
  Screw drag, lift;
};

DEVICE FluidLoad ellipsoid_forces(const Member& fluid, const FluidGeom& geom, Float3 radii, const Screw& twist) {
  const Float3 v = twist.linear, spin = twist.angular, momentum = geom.added_mass * v;
  const float longest = greatest(radii), middle = sum_of(radii) - longest - least(radii);
  // The sections across the three axes, in a unit that keeps their fourth powers within float32.
  const Float3 sections = (1.0f / square(longest)) * others_product(radii), way = normalized(v);
  const Float3 normal = sections * sections * way;
  const float facing = max_of(dot(normal, way), TINY), normal_squared = max_of(length_squared(normal), TINY);
  const float area = PI * square(longest) * root(normal_squared / facing), largest_area = PI * longest * middle;
  const Float3 kutta = (geom.kutta_lift * area * facing / normal_squared) * cross(cross(normal, v), v);
  const Float3 magnus = (geom.magnus_lift * (4.0f / 3.0f) * PI * radii.x * radii.y * radii.z) * cross(spin, v);
  const float drag = length(v) * (geom.blunt_drag * area + geom.slender_drag * (largest_area - area));

  const Float3 one = next_axis(radii), other = next_axis(one);
  const Float3 moments = radii * fourth_power({max_of(one.x, other.x), max_of(one.y, other.y), max_of(one.z, other.z)});
  const Float3 slender = splat(middle * square(square(longest))) - moments;
  const float turning =
      (8.0f / 15.0f) * PI * length(spin * (geom.angular_drag * moments + geom.slender_drag * slender));
  const Screw lift{cross(momentum, spin) + magnus + kutta, cross(momentum, v) + cross(geom.added_inertia * spin, spin)};
  const Screw viscous = stokes_drag(fluid.viscosity, (2.0f / 3.0f) * sum_of(radii), twist);
  return {geom.scale * (viscous + -fluid.density * Screw{drag * v, turning * spin}),
          (geom.scale * fluid.density) * lift};
}

// About the member's pivot. Drag is cut to what would stop the body in 1 / `rate`, unless that is 0.
SLOW_PATH Screw fluid_wrench(const Mechanism& m, int index, float rate) {
  const Member& fluid = m.member(index);
  const MemberState& state = m.member_state(index);
  const Body& body = m.f.body[m.body(index)];
  const Float3 wind = rotate(m.member_state(0).rotation, fluid.wind);
  Screw sum{};
  for (int i = 0; i < max_of(fluid.fluid_geom_count, 1); ++i) {
    const FluidGeom* geom = m.f.fluid_geom + m.type.first_fluid_geom + fluid.first_fluid_geom + i;
    const Placement at = fluid.fluid_geom_count ? m.placed(geom->site)
                                                : Placement{state.position + rotate(state.rotation, body.center),
                                                            state.rotation * body.axes};
    const BasisT<float> axes = basis_of(at.rotation);
    const Screw twist = state.twist.twist_at(at.position - state.pivot);
    const Screw local{axes.to_local(twist.linear - wind), axes.to_local(twist.angular)};
    FluidLoad parts = fluid.fluid_geom_count ? ellipsoid_forces(fluid, *geom, m.site(geom->site).size, local)
                                             : FluidLoad{box_drag(fluid, body, local), {}};
    if (const float share = rate / float(max_of(fluid.fluid_geom_count, 1)); share > 0.0f) {
      const Sym3T<float> inertia =
          from_principal(basis_of(inverse(at.rotation) * state.rotation * body.axes), body.moments);
      parts.drag = {clamp_to_box(parts.drag.linear, share * body.mass * magnitudes(local.linear)),
                    clamp_to_box(parts.drag.angular, share * diagonal_of(inertia) * magnitudes(local.angular))};
    }
    const Screw load = parts.drag + parts.lift;
    sum += Screw{axes.to_world(load.linear), axes.to_world(load.angular)}.wrench_from(at.position - state.pivot);
  }
  return sum;
}
