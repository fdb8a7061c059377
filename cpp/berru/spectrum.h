#pragma once

#include "berru/views.h"

namespace berru {

// The ascending eigenvalues of a symmetric `a` (n, n), with the eigenvectors as the columns of
// `vectors`. It runs on one thread, and suits matrices of a few hundred rows.
void symmetric_eigen(ConstMatrix a, Span<double> values, Matrix vectors);

}  // namespace berru
