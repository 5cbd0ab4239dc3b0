// The elastic forces of tetrahedra, triangles, hinges and ropes. Each element writes the forces on its corners, and the
// particles gather those, so no sum depends on the schedule. ovphysx/deformables/rest_shapes.py makes the rest shapes.
//
// Strains are taken at x + tau v, which to first order is Kelvin-Voigt viscosity. Each element also bounds the square
// of its own highest frequency, with its own share of the lumped masses. No mode of the whole is faster (Irons 1970).
#pragma once
#include "deformables/deformable.cuh"

// What a solver's options leave of a correction. The solver defines the function.
struct Relaxation {
  float tetrahedra, contacts;
};
DEVICE Relaxation deformable_relaxation(const Fields& f);

struct Strained {
  Vec3 forces[3];  // on the corners but the first, which takes what balances them
  Real frequency_squared;
};

struct Elements {
  const float* words;
  Spaced<Vertex, PARTICLE_PROBE_WIDTH> probes;

  DEVICE Real rest(int i) const { return load_lanes(words + (4 + i) * PARTICLE_RUN); }
  DEVICE Int particle(int i) const { return load_lanes(reinterpret_cast<const int*>(words) + i * PARTICLE_RUN); }
  DEVICE Vec3 corner(int i) const { return gather(probes, particle(i)).position; }
};

// The compressible neo-Hookean solid has the energy density mu (I_C - d) / 2 - mu ln J + lambda (J - 1)^2 / 2, where J
// is the ratio of volumes. These are the derivatives of its last two terms by J.
struct VolumeTerm {
  Real value, slope;

  DEVICE VolumeTerm(Real ratio, float mu, float lambda) {
    const Real inverse = 1.0f / max_of(ratio, Real(LEAST_VOLUME_RATIO));
    value = lambda * (min_of(ratio, Real(MOST_VOLUME_RATIO)) - 1.0f) - mu * inverse;
    slope = select(ratio < MOST_VOLUME_RATIO, lambda, 0.0f) + mu * square(inverse);
  }
};

// The rotation nearest to a matrix, even to a reflection. Its quaternion is the dominant eigenvector of Horn's matrix
// (1987), which is found by squaring that.
DEVICE Basis nearest_rotation(const Basis& m) {
  const Real trace = m.x.x + m.y.y + m.z.z;
  const Real lift = root(3.0f * (length_squared(m.x) + length_squared(m.y) + length_squared(m.z))) + LEAST_LIFT;
  const Vec3 skew{m.y.z - m.z.y, m.z.x - m.x.z, m.x.y - m.y.x},
      d = 2.0f * Vec3{m.x.x, m.y.y, m.z.z} + splat(lift - trace);
  const Real xy = m.x.y + m.y.x, xz = m.x.z + m.z.x, yz = m.y.z + m.z.y;
  Quat rows[4] = {{{d.x, xy, xz}, skew.x}, {{xy, d.y, yz}, skew.y}, {{xz, yz, d.z}, skew.z}, {skew, lift + trace}};
  ROLLED for (int i = 0; i < ROTATION_SQUARINGS; ++i) {
    const Real scale = 1.0f / square(rows[0].v.x + rows[1].v.y + rows[2].v.z + rows[3].w);
    const auto times = [&](Quat a) {
      const auto with = [&](Quat b) { return scale * (dot(a.v, b.v) + a.w * b.w); };
      return Quat{{with(rows[0]), with(rows[1]), with(rows[2])}, with(rows[3])};
    };
    const Quat squared[4] = {times(rows[0]), times(rows[1]), times(rows[2]), times(rows[3])};
    UNROLL for (int k = 0; k < 4; ++k) rows[k] = squared[k];
  }
  UNROLL for (int k = 0; k < 3; ++k) rows[3] =
      select(length_squared(rows[k]) > length_squared(rows[3]), rows[k], rows[3]);
  return basis_of(normalized(rows[3]));
}

// That solid would let a crushed tetrahedron shrink to a point. So the stress of such a one gets the term -mu R of the
// corotated solid, which turns it right side out (Irving et al. 2004). A mirror image can turn back along any axis, and
// neighbours that chose different ones would tangle, so one is preferred. With L = C C^T, the edges times C are sqrt(V)
// F.
SLOW_PATH void uncrush(const Elements& own, Mask crushed, float mu, const Real& ratio, Strained& strained) {
  const Vec3 origin = own.corner(0), a = own.corner(1) - origin, b = own.corner(2) - origin, c = own.corner(3) - origin;
  const Real aa = root(own.rest(0)), ba = own.rest(3) / aa, ca = own.rest(4) / aa, bb = root(own.rest(1) - square(ba));
  const Real cb = (own.rest(5) - ba * ca) / bb, cc = root(max_of(own.rest(2) - square(ca) - square(cb), Real(0.0f)));
  const Real scale = root(own.rest(6)), depth = ratio * (-1.0f / LEAST_VOLUME_RATIO);
  const Vec3 lean = scale * Vec3{1.0f, 1.0f, 1.0f - PREFERENCE * clamp(depth, 0.0f, 1.0f)};
  const Basis turn = nearest_rotation({lean * (aa * a + ba * b + ca * c), lean * (bb * b + cb * c), lean * (cc * c)});
  const Real push = mu * min_of(1.0f + depth, Real(1.0f)) / scale;
  const Vec3 forces[3] = {aa * turn.x, ba * turn.x + bb * turn.y, ca * turn.x + cb * turn.y + cc * turn.z};
  UNROLL for (int i = 0; i < 3; ++i) strained.forces[i] += select(crushed, push * forces[i], zero3());
}

// With the edges e from corner 0, V I_C / 2 is e^T L e / 2. The rest shape is L's upper half, 1 / V, and the greatest
// eigenvalue of the Laplacian that L is a part of.
DEVICE Strained strain_tetrahedra(const Elements& own, const SoftBody& body, float share) {
  const DeformableMaterial& material = body.material();
  const float nu = min_of(material.poissons_ratio, MOST_POISSONS_RATIO);
  const float mu = share * material.youngs_modulus / (2.0f + 2.0f * nu), lambda = 2.0f * mu * nu / (1.0f - 2.0f * nu);
  const Vec3 origin = own.corner(0), a = own.corner(1) - origin, b = own.corner(2) - origin, c = own.corner(3) - origin;
  const Vec3 by_a = cross(b, c), by_b = cross(c, a), by_c = cross(a, b);  // 6 times the volume's gradient
  const Real inverse_volume = own.rest(6), aa = own.rest(0), bb = own.rest(1), cc = own.rest(2), ab = own.rest(3),
             ac = own.rest(4), bc = own.rest(5);
  const Real ratio = (1.0f / 6.0f) * inverse_volume * dot(a, by_a);
  VolumeTerm pressure(ratio, mu, lambda);
  // The pressure would shrink an inverted one along all axes, so there it fades.
  const Real solid = clamp(1.0f + ratio * (1.0f / DEEPEST_PRESSURE), 0.0f, 1.0f);
  pressure.value = solid * pressure.value, pressure.slope = solid * pressure.slope;
  const Real push = (-1.0f / 6.0f) * pressure.value, shear = mu;
  const Real areas =
      (1.0f / 36.0f) * inverse_volume *
      (length_squared(by_a) + length_squared(by_b) + length_squared(by_c) + length_squared(by_a + by_b + by_c));
  const Real rest_areas = 2.0f * (aa + bb + cc + ab + ac + bc);
  const Real stiffness = pressure.slope * areas - shear * min_of(areas, rest_areas) +
                         (shear + magnitude(pressure.value) * max_of(areas / rest_areas, Real(1.0f))) * own.rest(7);
  Strained strained{{push * by_a - shear * (aa * a + ab * b + ac * c), push * by_b - shear * (ab * a + bb * b + bc * c),
                     push * by_c - shear * (ac * a + bc * b + cc * c)},
                    (4.0f / body.type.density) * inverse_volume * stiffness};
  if (const Mask crushed = ratio < LEAST_VOLUME_RATIO; any(crushed)) {
    uncrush(own, crushed, mu, ratio, strained);
    const Real more = (8.0f * mu / body.type.density) * inverse_volume * own.rest(7);
    strained.frequency_squared += select(crushed, more, Real(0.0f));
    if (any(ratio < 0.0f)) atomic_write(&body.step().is_inverted, 1);
  }
  return strained;
}

// The same solid in plane stress. The rest shape is L's upper half, 1 / A, the volume, and the eigenvalue.
DEVICE Strained strain_triangles(const Elements& own, const DeformableMaterial& material, float density) {
  const float nu = material.poissons_ratio;
  const float mu = material.youngs_modulus / (2.0f + 2.0f * nu), lambda = 2.0f * mu * nu / (1.0f - nu);
  const Vec3 origin = own.corner(0), a = own.corner(1) - origin, b = own.corner(2) - origin, across = cross(a, b);
  const Real aa = own.rest(0), bb = own.rest(1), ab = own.rest(2), per_area = 0.5f * own.rest(3), volume = own.rest(4);
  const Real twice_area = length(across), ratio = per_area * twice_area, shear = mu;
  // A triangle has no inside to turn out, so one that is flat need not be pushed to either side.
  const Vec3 normal = (1.0f / max_of(twice_area, LEAST_VOLUME_RATIO / per_area)) * across;
  const VolumeTerm pressure(ratio, mu, lambda);
  const Real push = -(pressure.value * volume) * per_area;
  const Real lengths = volume * square(per_area) * (length_squared(a) + length_squared(b) + length_squared(a - b));
  const Real rest_lengths = 2.0f * (aa + bb + ab);
  const Real stiffness = pressure.slope * lengths - shear * min_of(lengths, rest_lengths) +
                         (shear + magnitude(pressure.value) * max_of(lengths / rest_lengths, Real(1.0f))) * own.rest(5);
  return {{push * cross(b, normal) - shear * (aa * a + ab * b), push * cross(normal, a) - shear * (ab * a + bb * b),
           zero3()},
          (3.0f / density) * stiffness / volume};
}

// Discrete shells (Grinspun et al. 2003). The edge from corner 0 to corner 1 has the moment D |e|^2 / (A + A') times
// the change of its dihedral angle, for which 4 tan(angle / 4) stands in. The rest shape is that factor, the angle, the
// frequency squared over D lever^2 / density, and the greater of the levers 1 / height.
DEVICE Strained strain_hinges(const Elements& own, const DeformableMaterial& material, float density) {
  const Vec3 origin = own.corner(0), e = own.corner(1) - origin, a = own.corner(2) - origin, b = own.corner(3) - origin;
  const Vec3 left = cross(e, a), right = cross(b, e);
  const Real squared = max_of(length_squared(e), Real(TINY)), span = root(squared);
  const Real per_left = 1.0f / root(max_of(length_squared(left), Real(TINY))),
             per_right = 1.0f / root(max_of(length_squared(right), Real(TINY)));
  const Vec3 n = per_left * left, m = per_right * right;
  const Real angle = 4.0f * sign_of(dot(n, b)) * length(n - m) / (2.0f + length(n + m));
  const Real moment = (material.bending_stiffness * own.rest(0)) * (own.rest(1) - angle);
  const Real longest = (1.0f / LEAST_VOLUME_RATIO) * own.rest(3);
  const Real lever_a = min_of(span * per_left, longest), lever_b = min_of(span * per_right, longest);
  const Vec3 on_a = (moment * lever_a) * n, on_b = (moment * lever_b) * m;
  const Real along = -1.0f / squared;
  return {{(along * dot(a, e)) * on_a + (along * dot(b, e)) * on_b, on_a, on_b},
          (material.bending_stiffness / density) * own.rest(2) * square(max_of(lever_a, lever_b))};
}

// The segment from corner 0 to corner 1 is a spring, and the bend to corner 2 has the energy EI (1 - cos) / l. The rest
// shape is the length, the section over that, 1 / l or 0 at a rope's end, and the frequency squared of each, over its
// modulus / density.
DEVICE Strained strain_segments(const Elements& own, const DeformableMaterial& material, float density) {
  const Vec3 middle = own.corner(1), a = middle - own.corner(0), b = own.corner(2) - middle;
  const Real rest = own.rest(0), span = length(a), least = LEAST_VOLUME_RATIO * rest;
  const Real per_a = 1.0f / max_of(span, least), per_b = 1.0f / max_of(length(b), least);
  const Vec3 s = per_a * a, t = per_b * b;
  const Real bending = material.bending_stiffness * own.rest(2), cosine = dot(s, t);
  const Vec3 by_a = (bending * per_a) * (t - cosine * s) - (material.youngs_modulus * own.rest(1) * (span - rest)) * s;
  const Vec3 by_b = (bending * per_b) * (s - cosine * t);
  return {{by_a - by_b, by_b, zero3()},
          (material.youngs_modulus / density) * own.rest(3) + (material.bending_stiffness / density) * own.rest(4)};
}

DEVICE void request_microsteps(DeformingWorld& world, Mask lanes, Real rate_squared) {
  if (!any(lanes = lanes && rate_squared > square(float(atomic_read(&world.rate))))) return;
  atomic_max(&world.rate, int(lane(root(-least_lane(select(lanes, -rate_squared, Real(0.0f)))), 0)) + 1);
}

template <class R, class I> struct CornersT {
  Vec3T<R> forces[4];
};

// An element that is too fast for its deformable's highest rate is softened until it is stable.
STAGE void strain_elements(const Fields& f, const Tile& tile, Batch batch) {
  const SoftBody body(f, f.element_owner[batch.first / PARTICLE_RUN]);
  if (!(body.world().left > 0.0f)) return;
  const int first = batch.first - body.own.first_element;
  const float* run = f.element_run + uint64(body.type.first_element_run + first / PARTICLE_RUN) * ELEMENT_RUN_WIDTH;
  const Elements own{run + first % PARTICLE_RUN, body.probes(tile)};
  const DeformableMaterial& material = body.material();
  const float density = body.type.density;
  Strained s = first >= body.type.first_hinge ? strain_hinges(own, material, density)
               : body.type.dimension == 3     ? strain_tetrahedra(own, body, deformable_relaxation(f).tetrahedra)
               : body.type.dimension == 2     ? strain_triangles(own, material, density)
                                              : strain_segments(own, material, density);
  const float stiffening = material.elasticity_damping > 0.0f ? 1.0f + VISCOUS_STIFFNESS : 1.0f;
  const Real wanted = s.frequency_squared * (stiffening / square(STABLE_PHASE)), most = square(body.type.most_rate);
  if (const Mask softened = wanted > most; any(softened)) {
    UNROLL for (int i = 0; i < 3; ++i) s.forces[i] = select(softened, most / wanted, Real(1.0f)) * s.forces[i];
  }
  request_microsteps(body.world(), batch.active, min_of(wanted, most));
  scatter(reinterpret_cast<CornersT<float, int>*>(body.corner_forces(tile)), lane_numbers() + first, batch.active,
          CornersT<Real, Int>{{-(s.forces[0] + s.forces[1] + s.forces[2]), s.forces[0], s.forces[1], s.forces[2]}});
}
