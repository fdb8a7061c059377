#include "berru/contraction.h"

#include <vector>

#include "berru/buffer.h"
#include "berru/panel.h"
#include "berru/threads.h"

namespace berru {
namespace {

constexpr int kFactorial[kMaxOrder + 1] = {1, 1, 2, 6, 24};

// Each stored entry stands for order! / repeats! equal ones, and contributes once for each way to
// split its positions between `other` and `out`. This sums entry / repeats! over those splits.
// The bits of kSplit are the positions given to `other`.
template <int kOrder, int kOtherOrder, int kSplit = 1>
EIGEN_ALWAYS_INLINE void add_splits(const PackedRow& row, const double* values, double weight,
                                    double closing, const double* other, double* out) {
  if constexpr (kSplit < 1 << kOrder) {
    if constexpr (__builtin_popcount(kSplit) == kOtherOrder) {
      const double* from = other;
      double* to = out;
      int given = kSplit & 1, kept = 1 - given;
#pragma GCC unroll 4
      for (int s = 1; s < kOrder; ++s) {
        if (kSplit >> s & 1) {
          from += packed_step(row.index[s], given++);
        } else {
          to += packed_step(row.index[s], kept++);
        }
      }
      const Index last = row.count - 1;
      if constexpr (kSplit & 1) {
        *to +=
            weight * ConstVector(values, last).dot(ConstVector(from, last)) + closing * from[last];
      } else {
        const double factor = weight * *from;
        for (Index i = 0; i < last; ++i) to[i] += factor * values[i];
        to[last] += closing * *from;
      }
    }
    add_splits<kOrder, kOtherOrder, kSplit + 1>(row, values, weight, closing, other, out);
  }
}

template <int kOrder, int kOtherOrder>
void add_rows(Index last, const double* tensor, const double* other, double* out) {
  each_packed_row(kOrder, kOrder == 1 ? 0 : last, last + 1, [&](const PackedRow& row) {
    const double* const values = tensor + row.offset;
    Tuple repeated = row.index;
    repeated[0] = row.count - 1;
    add_splits<kOrder, kOtherOrder>(row, values, 1.0 / repeat_factorial(row.index, 1, kOrder),
                                    values[row.count - 1] / repeat_factorial(repeated, 0, kOrder),
                                    other, out);
  });
}

using AddRows = void (*)(Index, const double*, const double*, double*);
constexpr AddRows kAddRows[kMaxOrder][kMaxOrder] = {
    {add_rows<1, 1>},
    {add_rows<2, 1>, add_rows<2, 2>},
    {add_rows<3, 1>, add_rows<3, 2>, add_rows<3, 3>},
    {add_rows<4, 1>, add_rows<4, 2>, add_rows<4, 3>, add_rows<4, 4>}};

// The term of order kOrder in the variables below `end`, at a panel of points, by Horner's rule.
// `run` counts how many of the indices already chosen equal the latest, which is end - 1.
using Values = Eigen::Array<double, kTileWidth, 1>;

template <int kOrder>
EIGEN_ALWAYS_INLINE Values horner(const double* tensor, const Values* points, Index end, int run) {
  if constexpr (kOrder == 0) {
    return Values::Constant(*tensor);
  } else {
    Values even = Values::Zero(), odd = Values::Zero();
    Index i = 0;
    if constexpr (kOrder == 1) {
      for (; i + 2 < end; i += 2) {
        even += tensor[i] * points[i];
        odd += tensor[i + 1] * points[i + 1];
      }
    }
    for (; i < end; ++i) {
      const int repeats = i == end - 1 ? run + 1 : 1;
      const Values inner =
          horner<kOrder - 1>(tensor + packed_step(i, kOrder - 1), points, i + 1, repeats);
      even += points[i] * inner * (repeats > 1 ? 1.0 / repeats : 1.0);
    }
    return even + odd;
  }
}

}  // namespace

void contract(Index n, ConstMatrix tensors, int order, ConstMatrix others, int other_order,
              Matrix out) {
  const int kept = order - other_order;
  require(other_order >= 1 && (tensors.rows == out.rows || tensors.rows == 1) &&
              (others.rows == out.rows || others.rows == 1),
          "the tensors of a contraction must pair up");
  require_packed(tensors, n, order);
  require_packed(others, n, other_order);
  require_packed(out, n, kept);
  if (tensors.rows == 1) tensors.row_stride = 0;
  if (others.rows == 1) others.row_stride = 0;

  // A few large tensors are summed in interleaved parts. Their number is fixed, not the number of
  // threads, so that results do not depend on it.
  const bool few_and_large = order > 1 && tensors.cols > 1 << 16;
  const Index parts = few_and_large ? ceil_div(8, std::max<Index>(out.rows, 1)) : 1;
  Buffer memory;
  const Matrix sums = parts == 1 ? out : memory.matrix(out.rows * parts, out.cols);
  const AddRows add = kAddRows[order - 1][other_order - 1];
  parallel_for(sums.rows, kFlopsPerAccess * out.rows * tensors.cols, [&](Index task) {
    std::fill_n(sums.row(task), sums.cols, 0.0);
    for (Index last = order == 1 ? n - 1 : task % parts; 0 <= last && last < n; last += parts) {
      add(last, tensors.row(task / parts), others.row(task / parts), sums.row(task));
    }
  });
  if (parts > 1) {
    for (Index t = 0; t < out.rows; ++t) {
      Vector(out.row(t), out.cols) =
          Eigen::Map<Eigen::MatrixXd>(sums.row(t * parts), out.cols, parts).rowwise().sum();
    }
  }

  // The sums count each entry of `out` once for each of its orderings.
  std::vector<double> factors(n * kMaxOrder);
  for (Index i = 0; i < n * kMaxOrder; ++i) factors[i] = 1 + i % kMaxOrder;
  if (kept > 1) scale_packed(row_major(factors.data(), n, kMaxOrder), kept, 0, n, out);
  for (Index t = 0; t < out.rows; ++t) Vector(out.row(t), out.cols) *= kFactorial[other_order];
}

void evaluate_terms(ConstMatrix tensors, int order, ConstMatrix points, Matrix out) {
  const Index n = points.cols;
  require_packed(tensors, n, order);
  require(order >= 2 && out.rows == tensors.rows && out.cols == points.rows,
          "one value for each tensor and point");
  const auto term = order == 2 ? horner<2> : order == 3 ? horner<3> : horner<4>;
  const double flops = 2.0 * tensors.rows * tensors.cols * points.rows;
  parallel_ranges(points.rows, kTileWidth, flops, [&](Index first, Index count) {
    std::vector<Values> panel(n + 1);
    pack_panel(points.row_range(first, count), panel[0].data());
    for (Index t = 0; t < tensors.rows; ++t) {
      const Values values = term(tensors.row(t), panel.data(), n, 0);
      for (Index p = 0; p < count; ++p) out(t, first + p) = values[p];
    }
  });
}

}  // namespace berru
