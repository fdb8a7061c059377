// Cholesky factors and triangular solves. Matrices that are written must have contiguous rows.
#pragma once

#include "berru/views.h"

namespace berru {

// Replaces the symmetric `a`, of which the lower triangle is read, by L with L L' = a and zeros
// above the diagonal. Returns false, leaving `a` undefined, at a pivot that is not positive.
bool cholesky(Matrix a);

// Replaces each row x of `rows` (k, n) by the solution z of lower z = x, for `lower` (n, n).
void solve_lower(ConstMatrix lower, Matrix rows);

// out (n, n) = the transposed inverse of `lower`.
void invert_lower(ConstMatrix lower, Matrix out);

// Finds the upper triangular X (n, n) with X' a X = I, for a symmetric `a` with a positive
// diagonal. Where rounding has made `a` indefinite its diagonal is raised just enough to factor it.
//
// Returns the largest a(i, i) * inverse(a)(i, i): the factor by which rounding errors in `a` are
// amplified in X' a X, whatever the units. It is above 1e10 where the diagonal was raised.
double inverse_cholesky(ConstMatrix a, Matrix out);

struct RevealedRank {
  Index rank;
  double remainder;  // The largest |a - root root'|, as a correlation. It is large unless a is PSD.
};

// Factors a symmetric `a` (n, n) with a non-negative diagonal as root root', where only the first
// `rank` columns of root (n, n) are not zero. Rows pivots[0 : rank] of the root are lower
// triangular, and a well-conditioned matrix is not pivoted. No threshold depends on units.
RevealedRank reveal_rank(ConstMatrix a, Matrix root, Span<Index> pivots);

}  // namespace berru
