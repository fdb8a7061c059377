#include "berru/packed.h"

#include <vector>

#include "berru/threads.h"

namespace berru {
namespace {

double factor_of(ConstMatrix factors, const Tuple& index, int first, int order) {
  double product = 1;
  for (int s = first, repeats = 0; s < order; ++s) {
    repeats = s > first && index[s] == index[s - 1] ? repeats + 1 : 0;
    product *= factors(index[s], repeats);
  }
  return product;
}

}  // namespace

void packed_indices(Index n, Strided<Index> out) {
  const int order = out.cols;
  require(1 <= order && order <= kMaxOrder && out.rows == packed_size(n, order),
          "one row of indices for each entry");
  each_packed_row(order, 0, n, [&](const PackedRow& row) {
    for (Index i = 0; i < row.count; ++i) {
      out(row.offset + i, 0) = i;
      for (int s = 1; s < order; ++s) out(row.offset + i, s) = row.index[s];
    }
  });
}

void packed_offsets(Strided<const Index> indices, Span<Index> out) {
  require(indices.cols <= kMaxOrder && out.size == indices.rows, "one offset for each tuple");
  for (Index e = 0; e < indices.rows; ++e) {
    out[e] = 0;
    for (int s = 0; s < indices.cols; ++s) out[e] += packed_step(indices(e, s), s);
  }
}

void scale_packed(ConstMatrix factors, int order, Index first, Index end, Matrix tensors) {
  const Index start = packed_size(first, order);
  require(order >= 1 && factors.rows >= end && factors.cols >= order &&
              tensors.cols == packed_size(end, order) - start && tensors.has_contiguous_rows(),
          "the factors must cover the tensors");
  std::vector<double> single(end);
  for (Index i = 0; i < end; ++i) single[i] = factors(i, 0);

  const Index grain = 1 + 8192 / (tensors.cols / (end - first + 1) + 1), span = end - first;
  const Index groups = ceil_div(tensors.rows, grain);
  parallel_for(span * groups, kFlopsPerAccess * tensors.rows * tensors.cols, [&](Index task) {
    const Index last = end - 1 - task % span, first_tensor = task / span * grain;
    each_packed_row(order, last, last + 1, [&](PackedRow row) {
      const double shared = factor_of(factors, row.index, 1, order);
      row.index[0] += row.count - 1;
      const double closing = factor_of(factors, row.index, 0, order);
      for (Index t = first_tensor; t < std::min(tensors.rows, first_tensor + grain); ++t) {
        double* const values = tensors.row(t) + (row.offset - start);
        for (Index i = 0; i < row.count - 1; ++i) values[i] *= shared * single[i];
        values[row.count - 1] *= closing;
      }
    });
  });
}

}  // namespace berru
