#pragma once

#include "berru/blocks.h"

namespace berru {

// The covariance of the Hermite polynomials of sparse symmetric tensors, without transforming them.
//
// Entry e has the sorted indices(e, :) and the monomial coefficients values(e, :), one for each
// tensor. Two monomials covary by the permanent of the covariances between their indices, which is
// zero unless both draw equally on each block. Entries that do so are adjacent: group g is
// [groups[g], groups[g + 1]).
//
// out(e, :) = the sum over f in the group of e of that permanent times values(f, :), so that the
// covariance is values' * out.
void apply_monomial_covariance(const BlockLayout& layout, Span<const double> matrices,
                               Strided<const Index> indices, Span<const Index> groups,
                               ConstMatrix values, Matrix out);

}  // namespace berru
