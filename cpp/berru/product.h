// Matrix products on all threads. Any strides are accepted; the output must not overlap an input.
#pragma once

#include "berru/views.h"

namespace berru {

// Leading and trailing zeros in the rows of `a` and the columns of `b` cost no arithmetic, so one
// routine serves dense, triangular and causal matrices. Inputs must therefore be finite.

// out (m, n) = a (m, k) * b (k, n).
void multiply(ConstMatrix a, ConstMatrix b, Matrix out);

// out (m, n) += scale * a (m, k) * b (k, n).
void add_product(double scale, ConstMatrix a, ConstMatrix b, Matrix out);

// The lower triangle of out (m, m) += scale * a (m, k) * a'. The upper one is left undefined.
// The rows of `out` must be contiguous.
void rank_update(double scale, ConstMatrix a, Matrix out);

// Copies the lower triangle of a square matrix over its upper one.
void mirror_lower(Matrix square);

// The symmetric out (m, m) += scale * a (m, k) * a'.
void add_gram(double scale, ConstMatrix a, Matrix out);

}  // namespace berru
