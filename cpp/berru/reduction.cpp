#include "berru/reduction.h"

#include <algorithm>
#include <atomic>

#include "berru/simd.h"
#include "berru/threads.h"

namespace berru {
namespace {

// Calls use(array) with row i of `a` as an Eigen array, vectorised where it is contiguous.
template <class Use>
auto with_row(ConstMatrix a, Index i, const Use& use) {
  using Stride = Eigen::InnerStride<>;
  using Slice = Eigen::Map<const Eigen::ArrayXd, Eigen::Unaligned, Stride>;
  return a.col_stride == 1 ? use(ConstVector(a.row(i), a.cols).array())
                           : use(Slice(a.row(i), a.cols, Stride(a.col_stride)));
}

bool is_column_major(ConstMatrix a) { return a.row_stride == 1 && a.rows > 1; }

}  // namespace

bool all_finite(ConstMatrix a) {
  if (is_column_major(a)) a = a.transposed();
  if (a.col_stride == 1 && a.row_stride == a.cols) a = row_major(a.data, 1, a.rows * a.cols);
  constexpr Index kPiece = 1 << 15;
  const Index pieces = ceil_div(a.cols, kPiece);
  std::atomic<bool> finite{true};
  parallel_for(a.rows * pieces, kFlopsPerAccess * a.rows * a.cols, [&](Index task) {
    const Index first = task % pieces * kPiece;
    const ConstMatrix piece = a.col_range(first, std::min(kPiece, a.cols - first));
    // Zero times a number is NaN unless the number is finite.
    const auto zero_or_nan = [](const auto& row) { return (row * 0.0).sum(); };
    if (with_row(piece, task / pieces, zero_or_nan) != 0) finite = false;
  });
  return finite;
}

void squared_row_norms(ConstMatrix a, Span<double> out) {
  require(out.size == a.rows, "one norm for each row");
  const double flops = kFlopsPerAccess * a.rows * a.cols;
  if (is_column_major(a)) {
    parallel_ranges(a.rows, 1024, flops, [&](Index first, Index count) {
      Vector sums(&out[first], count);
      sums.setZero();
      for (Index j = 0; j < a.cols; ++j) sums += ConstVector(&a(first, j), count).cwiseAbs2();
    });
    return;
  }
  parallel_ranges(a.rows, 1 + 8192 / (a.cols + 1), flops, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      out[i] = with_row(a, i, [](const auto& row) { return row.square().sum(); });
    }
  });
}

}  // namespace berru
