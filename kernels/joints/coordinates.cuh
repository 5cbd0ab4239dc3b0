// The coordinates of a joint outside the robots' trees, and their Jacobians. They are those of its second frame, b, in
// its first, a. The rotation is a swing-twist decomposition: q_a^-1 q_b = swing twist, with the twist about x.
#pragma once
#include "core/angles.cuh"
#include "core/spatial.cuh"

// A coordinate's speed is J.V, where V is b's twist less a's, both at b's origin and along the world's axes.
struct Reading {
  Real position;
  Spatial jacobian;
};

struct JointPose {
  Basis axes;  // a's
  Vec3 apart;  // from a's origin to b's
  Real twist, swing_y, swing_z;
  Vec3 about_x, about_y, about_z;  // the rows of J for those three

  DEVICE JointPose(Quat a, Quat b, Vec3 apart_) : axes(basis_of(a)), apart(apart_) {
    const Quat turn = inverse(a) * b;
    const Mask folded = square(turn.v.x) + square(turn.w) < TINY;  // swung right round, where any twist will do
    const Quat spin = normalized(Quat{{turn.v.x, 0.0f, 0.0f}, select(folded, Real(1.0f), turn.w)});
    const Vec3 swing = rotation_vector(turn * inverse(spin));
    twist = rotation_vector(spin).x, swing_y = swing.y, swing_z = swing.z;

    // The swing grows at the spin about its own axis u. Its direction turns with the spin about x_b x u, which is
    // worth angle / sin(angle) as much.
    const Vec3 x_b = basis_of(b).x;
    const Real angle = root(square(swing_y) + square(swing_z));
    const Mask swung = angle > LEAST_SWING;
    const Real u_y = select(swung, swing_y / angle, Real(1.0f)), u_z = select(swung, swing_z / angle, Real(0.0f));
    const Vec3 along = u_y * axes.y + u_z * axes.z;
    const HalfAngle half = half_of(angle * angle);
    const Vec3 across = (0.5f / max_of(half.sine_over_angle * half.cosine, Real(LEAST_UNFOLDED))) * cross(x_b, along);
    about_x = (1.0f / max_of(1.0f + dot(axes.x, x_b), Real(LEAST_UNFOLDED))) * (axes.x + x_b);
    about_y = u_y * along - u_z * across, about_z = u_z * along + u_y * across;
  }

  // How far the swing is outside the ellipse with these half axes, to first order.
  DEVICE Reading outside_cone(Real half_y, Real half_z) const {
    const Real y = swing_y / max_of(square(half_y), Real(square(LEAST_CONE))),
               z = swing_z / max_of(square(half_z), Real(square(LEAST_CONE)));
    const Real radius = root(y * swing_y + z * swing_z), slope = root(y * y + z * z);
    const Mask swung = slope > LEAST_SWING;
    return {select(swung, (radius - 1.0f) * radius / slope, -min_of(half_y, half_z)),
            {zero3(), select(swung, (y / slope) * about_y + (z / slope) * about_z, about_y)}};
  }

  // `last` is the coordinate's last value, which tells a twist's whole turns.
  DEVICE Reading read(Int coordinate, Real last, const JointLanes& joint) const {
    Reading found{0.0f, zero6()};
    const auto offer = [&](int which, auto reading) {
      if (const Mask meant = coordinate == which; any(meant)) {
        const Reading value = reading();
        found = {select(meant, value.position, found.position), select(meant, value.jacobian, found.jacobian)};
      }
    };
    const auto along = [&](Vec3 direction) { return Reading{dot(apart, direction), {direction, zero3()}}; };
    offer(Coordinate::X, [&] { return along(axes.x); });
    offer(Coordinate::Y, [&] { return along(axes.y); });
    offer(Coordinate::Z, [&] { return along(axes.z); });
    offer(Coordinate::TWIST,
          [&] { return Reading{last + wrapped(twist - wrapped(last, 0.0f), 0.0f), {zero3(), about_x}}; });
    offer(Coordinate::SWING_Y, [&] { return Reading{swing_y, {zero3(), about_y}}; });
    offer(Coordinate::SWING_Z, [&] { return Reading{swing_z, {zero3(), about_z}}; });
    offer(Coordinate::CONE, [&] { return outside_cone(joint.cone_y, joint.cone_z); });
    offer(Coordinate::DISTANCE, [&] { return along(normalized(apart)); });
    return found;
  }
};

DEVICE Mask is_angle(Int coordinate) {
  return coordinate >= int(Coordinate::TWIST) && coordinate < int(Coordinate::DISTANCE);
}
