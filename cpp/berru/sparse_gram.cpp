#include "berru/sparse_gram.h"

#include <algorithm>

#include "berru/packed.h"
#include "berru/threads.h"

namespace berru {
namespace {

using Square = double[kMaxOrder][kMaxOrder];

double permanent(const Square& c, int order) {
  const auto minor = [&](int row, int i, int j) {
    return c[row][i] * c[row + 1][j] + c[row][j] * c[row + 1][i];
  };
  if (order == 2) return minor(0, 0, 1);
  if (order == 3) {
    return c[2][0] * minor(0, 1, 2) + c[2][1] * minor(0, 0, 2) + c[2][2] * minor(0, 0, 1);
  }
  return minor(0, 0, 1) * minor(2, 2, 3) + minor(0, 0, 2) * minor(2, 1, 3) +
         minor(0, 0, 3) * minor(2, 1, 2) + minor(0, 1, 2) * minor(2, 0, 3) +
         minor(0, 1, 3) * minor(2, 0, 2) + minor(0, 2, 3) * minor(2, 0, 1);
}

struct Place {
  Index block, column;
  const double* row;
};

}  // namespace

void apply_monomial_covariance(const BlockLayout& layout, Span<const double> matrices,
                               Strided<const Index> indices, Span<const Index> groups,
                               ConstMatrix values, Matrix out) {
  const int order = indices.cols;
  require(2 <= order && order <= kMaxOrder && values.rows == indices.rows &&
              out.rows == values.rows && out.cols == values.cols,
          "one row of values for each entry");
  std::vector<Place> places(layout.members.size);
  for (const Block& block : list_blocks(layout)) {
    for (Index i = 0; i < block.size; ++i) {
      places[block.members(layout)[i]] = {block.number, i, block.square(matrices).row(i)};
    }
  }

  const double flops = 200.0 * indices.rows * indices.rows / groups.size;
  parallel_ranges(indices.rows, 64, flops, [&](Index first, Index count) {
    for (Index e = first; e < first + count; ++e) {
      for (Index t = 0; t < out.cols; ++t) out(e, t) = 0;
      const Index* const group = std::upper_bound(groups.begin(), groups.end(), e);
      for (Index f = group[-1]; f < group[0]; ++f) {
        Square c = {};
        for (int s = 0; s < order; ++s) {
          for (int p = 0; p < order; ++p) {
            const Place &a = places[indices(e, s)], &b = places[indices(f, p)];
            c[s][p] = a.block == b.block ? a.row[b.column] : 0;
          }
        }
        const double weight = permanent(c, order);
        for (Index t = 0; t < out.cols; ++t) out(e, t) += weight * values(f, t);
      }
    }
  });
}

}  // namespace berru
