// The linear combinations that Runge-Kutta steps are made of. Private to the core's sources.
#pragma once

#include "berru/simd.h"
#include "berru/stepper.h"

namespace berru {

// out = the sum of the terms, on a range that starts at a whole packet. `out` may be one of them.
struct Stepper::Sum {
  double* out;
  int count = 0;
  double factors[kMostStages + 1];
  const double* terms[kMostStages + 1];

  explicit Sum(double* target) : out(target) {}

  Sum& add(double factor, const double* term) {
    if (factor != 0) {
      factors[count] = factor;
      terms[count++] = term;
    }
    return *this;
  }

  template <int kCount = 0>
  void operator()(Index first, Index size) const {
    if constexpr (kCount <= kMostStages) {
      if (count > kCount) return operator()<kCount + 1>(first, size);
    }
    // Local copies stay in registers, as members that `out` might overlap would not.
    Packet scale[kCount + 1];
    const double* from[kCount + 1];
    for (int j = 0; j < kCount; ++j) scale[j] = broadcast(factors[j]), from[j] = terms[j];
    double* const to = out;
    for (Index i = first; i < first + size; i += kLanes) {
      Packet sum = broadcast(0.0);
      for (int j = 0; j < kCount; ++j) sum = multiply_add(scale[j], load(from[j] + i), sum);
      store(to + i, sum);
    }
  }

  void everywhere(Index size) const { in_shares(size, kFlopsPerElement * size, *this); }
};

inline Stepper::Sum Stepper::stage_sum(const double* coefficients, int count, double h,
                                       const double* x, double* out) const {
  Sum sum(out);
  for (int j = 0; j < count; ++j) sum.add(h * coefficients[j], slopes_[j]);
  return x ? sum.add(1, x) : sum;  // The small terms first, so that x is rounded once.
}

// The weights on a stage's slope, once the slopes of later stages hold the weights on their states.
inline Stepper::Sum Stepper::weight_sum(int stage, double h, const double* weights,
                                        double* out) const {
  Sum sum(out);
  for (int j = stage + 1; j < tableau_.stages; ++j) sum.add(h * tableau_.a[j][stage], slopes_[j]);
  return sum.add(h * tableau_.b[stage], weights);
}

}  // namespace berru
