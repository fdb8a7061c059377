// Arrays of a state's size. Private to the core's sources.
#pragma once

#include <atomic>

#include "berru/kernel.h"
#include "berru/simd.h"

namespace berru {

// `count` arrays at equal strides, each padded with zeros to whole packets.
class Arrays {
 public:
  Arrays(Index size, Index count) : stride_(stride_for(size)), memory_(count * stride_) {
    const Index padding = padded(size) - size;
    for (Index i = 0; padding && i < count; ++i) std::fill_n((*this)[i] + size, padding, 0.0);
  }

  double* operator[](Index i) const { return memory_.data() + i * stride_; }

  // Arrays that are whole pages apart would compete for the same places in the cache.
  static Index stride_for(Index size) {
    constexpr Index kPage = 512, kShift = 13 * 8;
    return size < 4 * kPage ? padded(size) : ceil_div(size, kPage) * kPage + kShift;
  }

 private:
  static Index padded(Index size) { return ceil_div(size, 8) * 8; }

  const Index stride_;
  Scratch memory_;
};

inline void copy_state(const double* from, Index size, double* to) {
  in_shares(size, kFlopsPerElement * size,
            [&](Index first, Index count) { std::copy_n(from + first, count, to + first); });
}

inline bool is_finite(const double* x, Index size) {
  std::atomic<bool> finite{true};
  in_shares(size, kFlopsPerElement * size, [&](Index first, Index count) {
    // Zero times a number is NaN unless the number is finite.
    if ((ConstVector(x + first, count) * 0.0).sum() != 0) finite = false;
  });
  return finite;
}

// Neither array need be padded.
inline void add_scaled(double factor, const double* from, Index size, double* to) {
  in_shares(size, kFlopsPerElement * size, [=](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) to[i] += factor * from[i];
  });
}

}  // namespace berru
