#include "berru/packing.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "berru/threads.h"

namespace berru {
namespace {

// The strides of the dense axes, in every order.
std::vector<Tuple> permuted(const Tuple& strides, int order) {
  std::vector<Tuple> all;
  std::vector<int> axes(order);
  std::iota(axes.begin(), axes.end(), 0);
  do {
    all.emplace_back();
    for (int s = 0; s < order; ++s) all.back()[s] = strides[axes[s]];
  } while (std::next_permutation(axes.begin(), axes.end()));
  return all;
}

Index row_start(const PackedRow& row, const Tuple& strides) {
  return std::inner_product(strides.begin(), strides.end(), row.index.begin(), Index{0});
}

// A task is one tensor and a cache line's worth of last indices. Taking those innermost lets the
// permutations that put the last index on the contiguous axis use each line that they fetch.
constexpr Index kLine = 8;

template <class T, class Task>
void each_task(const DenseTensors<T>& dense, const Task& task) {
  const Index groups = ceil_div(dense.n, kLine);
  const double flops = kFlopsPerAccess * dense.count * std::pow(dense.n, dense.order);
  parallel_for(dense.count * groups, flops, [&](Index i) {
    const Index first = (groups - 1 - i % groups) * kLine;
    task(i / groups, first, std::min(dense.n, first + kLine));
  });
}

template <class Visit>
void each_row_of_task(int order, Index first, Index end, const Visit& visit) {
  if (order == 2) return each_packed_row(order, first, end, visit);
  each_packed_row(order - 1, 0, end, [&](const PackedRow& head) {
    for (Index last = std::max(first, head.index[order - 2]); last < end; ++last) {
      PackedRow row = head;
      row.index[order - 1] = last;
      row.offset += packed_step(last, order - 1);
      visit(row);
    }
  });
}

}  // namespace

Asymmetry pack_tensors(DenseTensors<const double> dense, double noise, Matrix out) {
  const int order = dense.order;
  require_packed(out, dense.n, order);
  require(order >= 2 && out.rows == dense.count, "one packed row for each dense tensor");
  const std::vector<Tuple> permutations = permuted(dense.strides, order);
  const Index diagonal = std::accumulate(dense.strides.begin(), dense.strides.end(), Index{0});
  std::vector<Asymmetry> worst(thread_count());

  each_task(dense, [&](Index t, Index first, Index end) {
    const double* const tensor = dense.data + t * dense.tensor_stride;
    const auto scale = [&](Index i) {
      return std::pow(std::abs(tensor[i * diagonal]), 1.0 / order);
    };
    std::vector<double> low(end), high(end), scales;
    Asymmetry& found = worst[thread_index() % worst.size()];
    each_row_of_task(order, first, end, [&](const PackedRow& row) {
      double* const mean = out.row(t) + row.offset;
      std::fill_n(mean, row.count, 0.0);
      std::fill_n(low.begin(), row.count, HUGE_VAL);
      std::fill_n(high.begin(), row.count, -HUGE_VAL);
      for (const Tuple& strides : permutations) {
        const double* const source = tensor + row_start(row, strides);
        for (Index i = 0; i < row.count; ++i) {
          const double value = source[i * strides[0]];
          mean[i] += value;
          low[i] = std::min(low[i], value);
          high[i] = std::max(high[i], value);
        }
      }
      for (Index i = 0; i < row.count; ++i) {
        const double spread = high[i] - low[i];
        if (spread == 0 && std::isfinite(mean[i])) {
          mean[i] = low[i];
          continue;
        }
        mean[i] /= permutations.size();
        if (scales.empty()) {
          for (Index j = 0; j < end; ++j) scales.push_back(scale(j));
        }
        double typical = scales[i];
        for (int s = 1; s < order; ++s) typical *= scales[row.index[s]];
        if (typical == 0 && spread <= noise) continue;
        const double excess = spread / std::max({typical, -low[i], high[i]});
        if (excess > found.excess) {
          found = {excess, t, row.index};
          found.index[0] = i;
        }
      }
    });
  });
  return *std::max_element(worst.begin(), worst.end(),
                           [](const auto& a, const auto& b) { return a.excess < b.excess; });
}

void unpack_tensors(ConstMatrix packed, DenseTensors<double> out) {
  require_packed(packed, out.n, out.order);
  require(out.order >= 2 && packed.rows == out.count, "one dense tensor for each packed row");
  const std::vector<Tuple> permutations = permuted(out.strides, out.order);
  each_task(out, [&](Index t, Index first, Index end) {
    each_row_of_task(out.order, first, end, [&](const PackedRow& row) {
      for (const Tuple& strides : permutations) {
        double* const target = out.data + t * out.tensor_stride + row_start(row, strides);
        for (Index i = 0; i < row.count; ++i) target[i * strides[0]] = packed(t, row.offset + i);
      }
    });
  });
}

}  // namespace berru
