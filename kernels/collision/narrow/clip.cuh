// Contact points by clipping the incident face to the reference face, as seen along the normal.
//
// Sutherland-Hodgman clipping would leave each lane with a polygon of its own length. Here each edge of one face is cut
// to the other as an interval (Cyrus and Beck 1978), and the other's corners are tested, which lanes can do in step.
#pragma once
#include "collision/narrow/faces.cuh"

// Points in the contact frame, whose z is the normal. They lie on shape a.
struct Outline {
  Candidate<Real> corners[3 * Polygon::MAX_CORNERS + 3];
  int count = 0;
  Real deepest = INFINITE;

  DEVICE void add(Mask lanes, Vec3 point, Real gap) {
    if (!any(lanes)) return;
    corners[count] = {point, select(lanes, gap, Real(INFINITE))};
    deepest = min_of(corners[count++].gap, deepest);
  }
};

// The stretch that two lines share, if they lie side by side.
DEVICE void overlap_lines(const Polygon& a, const Polygon& b, Mask lanes, Outline& overlap) {
  const Vec3 start = a.corners[0], along = a.corners[1] - start, other = b.corners[0],
             other_along = b.corners[1] - other;
  const Real squared = length_squared(along), other_squared = length_squared(other_along);
  lanes = lanes && length_squared(cross(along, other_along)) <= SIDE_BY_SIDE_SINE_SQUARED * squared * other_squared;
  for (int end = 0; end < 2; ++end) {
    const Vec3 point = start + clamp(dot(b.corners[end] - start, along) / squared, 0.0f, 1.0f) * along;
    const Vec3 apart =
        point - (other + clamp(dot(point - other, other_along) / other_squared, 0.0f, 1.0f) * other_along);
    overlap.add(lanes, point, apart.z + (square(apart.x) + square(apart.y)) / root(min_of(squared, other_squared)));
  }
}

DEVICE Real height_over(const Polygon& face, Vec3 point) {
  return dot(point - face.corners[0], face.normal) / face.normal.z;
}

// `on_a` says where the reference face is a's, which is seen from behind.
DEVICE void overlap_faces(const Polygon& reference, const Polygon& incident, Mask on_a, Mask lanes, Real slack,
                          Outline& overlap) {
  const auto add = [&](Mask valid, Vec3 point) {
    const Real height = height_over(reference, point);
    overlap.add(valid, {point.x, point.y, select(on_a, point.z - height, point.z)}, select(on_a, -height, height));
  };
  Vec3 lines[Polygon::MAX_CORNERS];  // of the reference face's edges: the depth inside is x px + y py + z
  int edges = 0;
  for (; any(lanes && reference.count > edges); ++edges) {
    const Vec3 start = reference.corners[edges], edge = reference.corners[edges + 1] - start;
    const Real scale = select(on_a, -1.0f, 1.0f) / root(max_of(square(edge.x) + square(edge.y), Real(TINY)));
    const Real x = -scale * edge.y, y = scale * edge.x;
    lines[edges] = select(reference.count > edges, Vec3{x, y, slack - (x * start.x + y * start.y)}, zero3());
  }
  Mask cut{};
  for (int i = 0; any(lanes && incident.count > i); ++i) {
    const Vec3 p = incident.corners[i], q = incident.corners[i + 1];
    Real from = 0.0f, to = 1.0f;
    for (int j = 0; j < edges; ++j) {
      const Real depth_p = lines[j].x * p.x + lines[j].y * p.y + lines[j].z,
                 depth_q = lines[j].x * q.x + lines[j].y * q.y + lines[j].z, crossing = depth_p / (depth_p - depth_q);
      from = select(depth_p < 0.0f, select(depth_q < 0.0f, Real(2.0f), max_of(crossing, from)), from);
      to = select(depth_q < 0.0f, min_of(crossing, to), to);
    }
    const Mask edge = lanes && incident.count > i;
    add(edge && from <= to, p + from * (q - p));
    if (any(edge && to < 1.0f)) add(edge && from <= to && to < 1.0f, p + to * (q - p));
    cut = cut || (edge && from > 0.0f);
  }
  cut = cut && incident.count > 2 && magnitude(incident.normal.z) > EDGE_ON_SINE;
  for (int j = 0; any(cut && reference.count > j); ++j) {
    const Vec3 corner = reference.corners[j];
    Mask inside = cut && reference.count > j;
    for (int i = 0; any(inside && incident.count > i); ++i) {
      const Vec3 p = incident.corners[i], edge = incident.corners[i + 1] - p;
      const Real side = (edge.x * (corner.y - p.y) - edge.y * (corner.x - p.x)) * incident.normal.z;
      inside = inside && !(incident.count > i && side < 0.0f);
    }
    if (any(inside)) add(inside, {corner.x, corner.y, corner.z - height_over(incident, corner)});
  }
}

// Takes both faces into the contact frame, and exchanges them in the lanes of `swap`.
DEVICE void align_faces(Polygon& a, Polygon& b, const Basis& frame, Mask swap) {
  const Vec3 normal_a = frame.to_local(a.normal), normal_b = frame.to_local(b.normal);
  const Int count_a = a.count, count_b = b.count;
  Vec3 first_a = zero3(), first_b = zero3();
  for (int i = 0; any(max_of(count_a, count_b) >= i); ++i) {
    // Past its last corner, a face may hold anything.
    const Vec3 p = i && !any(count_a > i) ? first_a : frame.to_local(a.corners[i]);
    const Vec3 q = i && !any(count_b > i) ? first_b : frame.to_local(b.corners[i]);
    if (i == 0) first_a = p, first_b = q;
    a.corners[i] = select(swap, q, p), b.corners[i] = select(swap, p, q);
  }
  a.normal = select(swap, normal_b, normal_a), b.normal = select(swap, normal_a, normal_b);
  a.count = select(swap, count_b, count_a), b.count = select(swap, count_a, count_b);
}

struct ClosestFeatures {
  Vec3 normal;    // from b to a
  Real distance;  // between the cores, along it
  Vec3 witness;   // a nearest point on a
  Mask has_witness;
};

// Corners and rims can meet where no faces do, so the witness stands in if the overlap has nothing as deep. The cores
// are placed relative to the position of the pair's shape a.
SLOW_PATH ContactPoints clip_faces(const CoreLanes& a, const CoreLanes& b, const ClosestFeatures& along,
                                   const ShapePair& pair, Mask lanes) {
  const Basis frame = basis_around(along.normal);
  Polygon incident, reference;
  support_face(a, -along.normal, lanes, incident), support_face(b, along.normal, lanes, reference);
  const Mask lines = lanes && incident.count == 2 && reference.count == 2;
  const Mask on_a = -dot(incident.normal, frame.z) > dot(reference.normal, frame.z) && !b.is(ShapeKind::PLANE);
  const Mask within_b =
      length_squared(a.half) < length_squared(b.half) || b.is(ShapeKind::PLANE) || b.is(ShapeKind::TRIANGLE);
  const Real spread = spread_of(to_real(select(within_b, incident.count, reference.count)));
  align_faces(incident, reference, frame, on_a);
  Outline outline;
  if (any(lines)) overlap_lines(incident, reference, lines, outline);
  const Mask facing = lanes && magnitude(reference.normal.z) >= EDGE_ON_COSINE;
  if (any(facing)) overlap_faces(reference, incident, on_a, facing, CLIP_SLACK * pair.size, outline);
  outline.add(lanes && along.has_witness && outline.deepest > along.distance + 2.0f * FACE_PREFERENCE * pair.size,
              frame.to_local(along.witness), along.distance);

  const Real radii = pair.a.radius + pair.b.radius;
  ContactPoints contacts = single_point<Int>(along.normal, pair.a.position, Real(INFINITE));
  contacts.distance = along.distance - radii, contacts.spread = spread;
  int count = 0;
  for (int i = 0; i < outline.count; ++i) {
    const Real gap = max_of(outline.corners[i].gap, along.distance) - radii;
    outline.corners[count] = {outline.corners[i].point, select(gap < pair.margin, gap, Real(INFINITE))};
    count += any(gap < pair.margin);
  }
  if (!count) return contacts;
  Candidate<Real> kept[4];
  reduce_to_four(outline.corners, count, pair.size, kept);
  UNROLL for (int i = 0; i < 4; ++i) {
    contacts.points[i] = pair.a.position + (frame.to_world(kept[i].point) - pair.a.radius * frame.z);
    contacts.gaps[i] = kept[i].gap;
  }
  return contacts;
}
