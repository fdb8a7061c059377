// Single passes over a matrix that make no temporary of its size.
#pragma once

#include "berru/views.h"

namespace berru {

bool all_finite(ConstMatrix a);

// out[i] = the sum over j of a(i, j)^2.
void squared_row_norms(ConstMatrix a, Span<double> out);

}  // namespace berru
