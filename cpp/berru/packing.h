// Conversion between dense and packed symmetric tensors.
#pragma once

#include "berru/packed.h"

namespace berru {

// An array of shape (m, n, ..., n) with `order` axes of length n. Strides count elements.
template <class T>
struct DenseTensors {
  T* data;
  Index count, n;
  int order;
  Index tensor_stride;
  Tuple strides;
};

// Where the permutations of an entry disagree the most. `excess` is 0 if all of them agree.
struct Asymmetry {
  double excess = 0;
  Index tensor = 0;
  Tuple index{};
};

// out (m, size) = the mean of each entry over its permutations.
//
// Their spread is compared with the larger of the entry and the geometric mean of the diagonal
// entries of its indices, which is free of units; `excess` is the largest such ratio. Where that
// mean is zero, spreads up to `noise` are ignored.
Asymmetry pack_tensors(DenseTensors<const double> dense, double noise, Matrix out);

void unpack_tensors(ConstMatrix packed, DenseTensors<double> out);

}  // namespace berru
