#pragma once

#include "berru/packed.h"

namespace berru {

// out[I] = the sum over all tuples J, sorted or not, of tensors[I, J] * others[J].
//
// All are packed tensors of n variables, and 1 <= other_order <= order. Either input may have a
// single row, which then serves every row of `out`.
void contract(Index n, ConstMatrix tensors, int order, ConstMatrix others, int other_order,
              Matrix out);

// out (m, k) = each tensor contracted on all its indices with each row of points (k, n), divided
// by order!. That is its term of a Taylor polynomial.
void evaluate_terms(ConstMatrix tensors, int order, ConstMatrix points, Matrix out);

}  // namespace berru
