// Removing measurements one at a time, by rank-one downdates of P = C_d^-1. The caller scales P to
// a unit diagonal at the start.
#pragma once

#include <utility>

#include "berru/views.h"

namespace berru {

// A measurement's score is its `rank`, times (P d)^2 / P_ii, times P_ii, or as it is.
enum class Ranking { kDropInChi2, kUpdatedDiagonal, kFixed };

// The rows of `state` are the rank, P d, the diagonal of P and the score of each measurement. A
// negative rank marks one that is gone. This brings the scores up to date.
void score_measurements(Ranking ranking, Matrix state);

// Removes the measurement with the highest score for as long as it is one of the `candidates`,
// whose rows of P are given, and chi2 is above its `limits`, one for each further removal. It also
// stops where a diagonal entry falls below `least_diagonal`.
//
// Writes those removed to `removed`, and to the same rows of `downdates` the vectors u for which
// P has become P - u' u. Returns how many they are, and the new chi2.
std::pair<Index, double> remove_measurements(Ranking ranking, Matrix state, double chi2,
                                             Span<const double> limits, double least_diagonal,
                                             Span<const Index> candidates, ConstMatrix rows,
                                             Span<Index> removed, Matrix downdates);

}  // namespace berru
