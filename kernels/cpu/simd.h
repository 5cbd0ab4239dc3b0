// The few vector operations that differ between instruction sets. The compiler's vector types supply the rest.
#pragma once

constexpr int LANES = OVPHYSX_LANES;

typedef float FloatVector __attribute__((vector_size(4 * LANES)));
typedef int IntVector __attribute__((vector_size(4 * LANES)));

// A vector load also takes words that are thrown away: idle lanes', and those past a record. Another thread may be
// writing these, which is harmless, but looks like a race.
#if defined(__SANITIZE_THREAD__)
#define LOADS_SPARE_WORDS __attribute__((no_sanitize("thread"))) inline
#else
#define LOADS_SPARE_WORDS DEVICE
#endif

#if OVPHYSX_LANES == 16

using MaskVector = __mmask16;
DEVICE MaskVector less(FloatVector a, FloatVector b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
DEVICE MaskVector at_most(FloatVector a, FloatVector b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
DEVICE MaskVector equal(FloatVector a, FloatVector b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
DEVICE MaskVector less(IntVector a, IntVector b) { return _mm512_cmplt_epi32_mask(__m512i(a), __m512i(b)); }
DEVICE MaskVector equal(IntVector a, IntVector b) { return _mm512_cmpeq_epi32_mask(__m512i(a), __m512i(b)); }
DEVICE FloatVector blend(MaskVector mask, FloatVector a, FloatVector b) { return _mm512_mask_blend_ps(mask, b, a); }
DEVICE unsigned mask_bits(MaskVector mask) { return mask; }
DEVICE FloatVector vector_min(FloatVector a, FloatVector b) { return _mm512_min_ps(a, b); }
DEVICE FloatVector vector_max(FloatVector a, FloatVector b) { return _mm512_max_ps(a, b); }
DEVICE FloatVector vector_root(FloatVector a) { return _mm512_sqrt_ps(a); }
DEVICE FloatVector zip_low(FloatVector a, FloatVector b) { return _mm512_unpacklo_ps(a, b); }
DEVICE FloatVector zip_high(FloatVector a, FloatVector b) { return _mm512_unpackhi_ps(a, b); }
// Four words from every fourth row, side by side.
DEVICE FloatVector join_quads(const float* const* rows, int word) {
  __m512 joined = _mm512_castps128_ps512(_mm_loadu_ps(rows[0] + word));
  joined = _mm512_insertf32x4(joined, _mm_loadu_ps(rows[4] + word), 1);
  joined = _mm512_insertf32x4(joined, _mm_loadu_ps(rows[8] + word), 2);
  return _mm512_insertf32x4(joined, _mm_loadu_ps(rows[12] + word), 3);
}

#else

using MaskVector = IntVector;
DEVICE MaskVector less(FloatVector a, FloatVector b) { return a < b; }
DEVICE MaskVector at_most(FloatVector a, FloatVector b) { return a <= b; }
DEVICE MaskVector equal(FloatVector a, FloatVector b) { return a == b; }
DEVICE MaskVector less(IntVector a, IntVector b) { return a < b; }
DEVICE MaskVector equal(IntVector a, IntVector b) { return a == b; }
DEVICE FloatVector vector_min(FloatVector a, FloatVector b) { return a < b ? a : b; }
DEVICE FloatVector vector_max(FloatVector a, FloatVector b) { return a > b ? a : b; }

#if OVPHYSX_LANES == 8

DEVICE FloatVector blend(MaskVector mask, FloatVector a, FloatVector b) { return _mm256_blendv_ps(b, a, __m256(mask)); }
DEVICE unsigned mask_bits(MaskVector mask) { return _mm256_movemask_ps(__m256(mask)); }
DEVICE FloatVector vector_root(FloatVector a) { return _mm256_sqrt_ps(a); }
DEVICE FloatVector zip_low(FloatVector a, FloatVector b) { return _mm256_unpacklo_ps(a, b); }
DEVICE FloatVector zip_high(FloatVector a, FloatVector b) { return _mm256_unpackhi_ps(a, b); }
DEVICE FloatVector join_quads(const float* const* rows, int word) {
  return _mm256_loadu2_m128(rows[4] + word, rows[0] + word);
}

#else  // Four lanes: SSE4, NEON or anything else.

#if defined(__SSE4_1__)
DEVICE FloatVector blend(MaskVector mask, FloatVector a, FloatVector b) { return _mm_blendv_ps(b, a, __m128(mask)); }
DEVICE unsigned mask_bits(MaskVector mask) { return _mm_movemask_ps(__m128(mask)); }
#else
DEVICE FloatVector blend(MaskVector mask, FloatVector a, FloatVector b) {
  return FloatVector((mask & IntVector(a)) | (~mask & IntVector(b)));
}
DEVICE unsigned mask_bits(MaskVector mask) { return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8); }
#endif
DEVICE FloatVector vector_root(FloatVector a) {
  return FloatVector{sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}
DEVICE FloatVector zip_low(FloatVector a, FloatVector b) { return FloatVector{a[0], b[0], a[1], b[1]}; }
DEVICE FloatVector zip_high(FloatVector a, FloatVector b) { return FloatVector{a[2], b[2], a[3], b[3]}; }
LOADS_SPARE_WORDS FloatVector join_quads(const float* const* rows, int word) {
  FloatVector quad;
  memcpy(&quad, rows[0] + word, sizeof quad);
  return quad;
}

#endif
#endif

// Transposes every 4 x 4 block of words.
DEVICE void transpose(FloatVector (&v)[4]) {
  FloatVector a = zip_low(v[0], v[2]), b = zip_low(v[1], v[3]), c = zip_high(v[0], v[2]), d = zip_high(v[1], v[3]);
  v[0] = zip_low(a, b), v[1] = zip_high(a, b), v[2] = zip_low(c, d), v[3] = zip_high(c, d);
}
