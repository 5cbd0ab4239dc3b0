// The way of each spatial tendon, for drawing.
#pragma once
#include "mechanisms/wrapping.cuh"
#include "queries/locate.cuh"

struct TraceRequest {
  const int *mechanisms, *first_terms;  // in `points`
  uint64 count, samples;
  Float3* points;  // [terms, samples] in the world. Those of an obstacle that is not touched stay as they are
};

namespace over {
DEVICE Range traced_mechanisms(const Fields& f, const Tile&) { return {0, int(request_of<TraceRequest>(f).count)}; }
}  // namespace over

// Round an obstacle, the chord is pushed out to the surface.
STAGE void trace_tendons(const Fields& f, const Tile&, int index) {
  const TraceRequest& request = request_of<TraceRequest>(f);
  const Mechanism m(f, request.mechanisms[index]);
  m.member_state(0) = m.ground();
  for (int i = 1; i < m.type.member_count; ++i) m.member_state(i) = m.stored(i);
  for (int number = 0; number < m.type.length_count; ++number) {
    const Length& path = m.length(number);
    Float3 last{};
    for (int at = path.first_term; path.kind == LengthKind::PATH && at < path.first_term + path.term_count; ++at) {
      const Term& term = m.term(at);
      const Placement own = m.placed(term.site);
      const Wrap way = term.wraps ? wrap(m, term, last, m.placed(m.term(at + 1).site).position)
                                  : Wrap{true, own.position, own.position, 0.0f};
      if (!way.touches) continue;
      for (int i = 0; i < int(request.samples); ++i) {
        Float3 point = own.to_local(way.from + (float(i) / float(request.samples - 1)) * (way.to - way.from));
        const Float3 along{m.site(term.site).shape == SiteShape::CYLINDER ? point.x : 0.0f, 0.0f, 0.0f};
        if (term.wraps) point = along + m.site(term.site).size.y * normalized(point - along);
        request.points[(request.first_terms[index] + at) * request.samples + i] =
            own.to_world(point) + m.near() + f.world[m.own.world].origin;
      }
      last = way.to;
    }
  }
}
