// One thread's share of a matrix product. Private to the core's sources.
#pragma once

#include "berru/views.h"

namespace berru {

// out (m, n) = scale * left (m, k) * right (n, k)', with the rows of `out` contiguous if any are.
struct Product {
  double scale;
  ConstMatrix left, right;
  Matrix out;
  bool overwrite;
  bool symmetric;  // `right` is `left`, and only the lower triangle is wanted.

  double flops() const { return 2.0 * out.rows * out.cols * left.cols; }
  Product block(Index i, Index j, Index rows, Index cols) const {
    return {
        scale,     left.row_range(i, rows), right.row_range(j, cols), out.block(i, j, rows, cols),
        overwrite, symmetric && i == j};
  }
  Product terms(Index first, Index count) const {
    return {scale, left.col_range(first, count), right.col_range(first, count),
            out,   overwrite && first == 0,      symmetric};
  }
  Product transposed() const { return {scale, right, left, out.transposed(), overwrite, false}; }
};

// Packs both sides into panels, trims their zeros, and multiplies them in register tiles.
void multiply_serially(const Product& job);

}  // namespace berru
