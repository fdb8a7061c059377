#include "berru/filtering.h"

#include <algorithm>
#include <cmath>

#include "berru/simd.h"

namespace berru {
namespace {

enum Row { kRank, kWeighted, kDiagonal, kScores };

Eigen::Map<Eigen::ArrayXd> row_of(Matrix state, Index row) { return {state.row(row), state.cols}; }

}  // namespace

void score_measurements(Ranking ranking, Matrix state) {
  auto scores = row_of(state, kScores);
  const auto diagonal = row_of(state, kDiagonal);
  scores = row_of(state, kRank);
  if (ranking == Ranking::kDropInChi2) scores *= row_of(state, kWeighted).square() / diagonal;
  if (ranking == Ranking::kUpdatedDiagonal) scores *= diagonal;
}

std::pair<Index, double> remove_measurements(Ranking ranking, Matrix state, double chi2,
                                             Span<const double> limits, double least_diagonal,
                                             Span<const Index> candidates, ConstMatrix rows,
                                             Span<Index> removed, Matrix downdates) {
  const Index size = state.cols;
  require(state.rows == 4 && state.has_contiguous_rows() && rows.rows == candidates.size &&
              rows.cols == size && rows.has_contiguous_rows() && downdates.cols == size &&
              downdates.row_stride == size && std::min(removed.size, downdates.rows) >= limits.size,
          "the rows of a downdate must match the measurements");
  const auto scores = row_of(state, kScores);
  Index count = 0;
  while (count < limits.size && chi2 > limits[count]) {
    const Index worst = std::find(scores.begin(), scores.end(), scores.maxCoeff()) - scores.begin();
    const Index* const found = std::find(candidates.begin(), candidates.end(), worst);
    if (found == candidates.end()) break;

    Vector u(downdates.row(count), size);
    u = ConstVector(rows.row(found - candidates.begin()), size);
    for (Index k = 0; k < count; ++k)
      u -= downdates(k, worst) * ConstVector(downdates.row(k), size);
    const double pivot = std::sqrt(state(kDiagonal, worst)), step = state(kWeighted, worst) / pivot;
    u *= 1 / pivot;
    chi2 -= step * step;
    row_of(state, kWeighted) -= step * u.array();
    row_of(state, kDiagonal) -= u.array().square();
    removed[count++] = worst;

    // Later downdates add only rounding to these, so its score stays negative.
    state(kRank, worst) = -1, state(kDiagonal, worst) = 1, state(kWeighted, worst) = 1;
    score_measurements(ranking, state);
    if (row_of(state, kDiagonal).minCoeff() < least_diagonal) break;
  }
  return {count, chi2};
}

}  // namespace berru
