// Covariances made of independent blocks. A diagonal matrix has n blocks and a dense one has one.
#pragma once

#include <vector>

#include "berru/views.h"

namespace berru {

// Block b holds the variables members[starts[b] : starts[b + 1]], in ascending order. Values of
// all blocks share one flat array, in which each block is a square in row-major order.
//
// A root F, with C = F F', is stored in the same way: it uses the first ranks[b] columns of each
// square, and its own columns are numbered through the blocks in turn.
struct BlockLayout {
  Span<const Index> members, starts, ranks;
};

struct Block {
  Index number, size, rank;
  Index first_member, first_column, first_value;

  template <class T>
  Strided<T> square(Span<T> values) const {
    return row_major(values.data + first_value, size, size);
  }
  template <class T>
  Strided<T> root(Span<T> values) const {
    return square(values).col_range(0, rank);
  }
  Span<const Index> members(const BlockLayout& layout) const {
    return {&layout.members[first_member], size};
  }
};

// Every block's place in the layout, then an empty one whose offsets are the totals.
std::vector<Block> list_blocks(const BlockLayout& layout);

// labels[i] = the lowest variable linked to i by entries of `matrix` (n, n) that are not zero.
void label_blocks(ConstMatrix matrix, Span<Index> labels);

// Makes each block of `matrices` exactly symmetric and fills in its root, rank and pivots (see
// reveal_rank). defects[b] is the remainder of that factor. It is infinite, and the block is not
// factored, where a variance is negative or the asymmetry exceeds `asymmetry` as a correlation.
void factor_blocks(const BlockLayout& layout, double asymmetry, Span<double> matrices,
                   Span<double> roots, Span<Index> ranks, Span<Index> pivots, Span<double> defects);

// The root G of a generalised inverse, with G' F = I and zeros outside the pivot rows, and G G'.
void invert_blocks(const BlockLayout& layout, Span<const double> roots, Span<const Index> pivots,
                   Span<double> inverse_roots, Span<double> inverses);

// out (k, r) = rows (k, n) * F.
void times_root(const BlockLayout& layout, Span<const double> roots, ConstMatrix rows, Matrix out);

// out (k, n) = rows (k, r) * F'.
void root_times(const BlockLayout& layout, Span<const double> roots, ConstMatrix rows, Matrix out);

// out (n) = the squared column norms of rows (k, r) * F', without storing that product.
void root_times_squared(const BlockLayout& layout, Span<const double> roots, ConstMatrix rows,
                        Span<double> out);

}  // namespace berru
