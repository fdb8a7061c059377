// Symmetric tensors, stored once for each sorted index tuple i <= j <= k <= l, with the first
// index fastest and the last slowest. A tensor of fewer variables is then a prefix of one of more.
//
// Functions take m tensors at once, as the contiguous rows of a matrix.
#pragma once

#include <array>

#include "berru/views.h"

namespace berru {

constexpr int kMaxOrder = 4;
using Tuple = std::array<Index, kMaxOrder>;

// C(n + order - 1, order): the number of entries.
constexpr Index packed_size(Index n, int order) {
  if (order < 2) return order ? n : 1;
  const Index pairs = n * (n + 1) / 2;
  if (order == 2) return pairs;
  return order == 3 ? pairs * (n + 2) / 3 : pairs * ((n + 2) * (n + 3) / 2) / 6;
}

// What `index` adds to the offset of an entry when it stands at `position` of the sorted tuple.
constexpr Index packed_step(Index index, int position) { return packed_size(index, position + 1); }

// The adjacent entries that share all indices but the first.
struct PackedRow {
  Tuple index;   // Of the first entry.
  Index count;   // Above order 1 the last entry repeats an index: it has index[0] == index[1].
  Index offset;  // Of the first entry.
};

// Visits, in storage order, the rows whose last index is in [first, end).
template <class Visit>
void each_packed_row(int order, Index first, Index end, const Visit& visit) {
  if (order == 1) return visit(PackedRow{{first}, end - first, first});
  PackedRow row{{}, 0, packed_size(first, order)};
  for (row.index[order - 1] = first; row.index[order - 1] < end;) {
    row.count = row.index[1] + 1;
    visit(row);
    row.offset += row.count;
    int carry = 1;
    while (carry < order - 1 && row.index[carry] == row.index[carry + 1]) row.index[carry++] = 0;
    ++row.index[carry];
  }
}

// The product of the factorials of how often each index occurs, over positions [first, order).
inline int repeat_factorial(const Tuple& index, int first, int order) {
  int product = 1;
  for (int s = first + 1, run = 1; s < order; ++s) {
    run = index[s] == index[s - 1] ? run + 1 : 1;
    product *= run;
  }
  return product;
}

inline void require_packed(ConstMatrix tensors, Index n, int order) {
  require(0 <= order && order <= kMaxOrder && tensors.cols == packed_size(n, order) &&
              tensors.has_contiguous_rows(),
          "packed tensors must be contiguous rows of the right size");
}

// out (size, order) = the sorted tuples, in storage order.
void packed_indices(Index n, Strided<Index> out);

// out[e] = where the sorted tuple indices(e, :) is stored.
void packed_offsets(Strided<const Index> indices, Span<Index> out);

// Multiplies each entry by a factor for each of its indices: factors(i, r) where index i occurs
// for the (r + 1)th time. The tensors hold only the entries whose last index is in [first, end).
void scale_packed(ConstMatrix factors, int order, Index first, Index end, Matrix tensors);

}  // namespace berru
