#include "berru/product.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "berru/buffer.h"
#include "berru/serial_product.h"
#include "berru/simd.h"
#include "berru/threads.h"

namespace berru {
namespace {

// Threads take whole blocks of the result and share nothing, since moving packed operands between
// distant cores costs more than packing them again. Blocks this large make that packing cheap.
constexpr double kBlockSide = 1100;

Index side_of_blocks(Index length, Index count) {
  return ceil_div(ceil_div(length, count), kTileWidth) * kTileWidth;
}

void multiply_triangle_in_blocks(const Product& job) {
  const Index n = job.out.rows;
  const Index count = std::ceil(std::max(n / kBlockSide, std::sqrt(2.0 * thread_count())));
  const Index side = side_of_blocks(n, count);
  // Those on the diagonal are half the work, so they come last.
  std::vector<std::pair<Index, Index>> corners;
  for (Index offset = (n - 1) / side * side; offset >= 0; offset -= side) {
    for (Index i = offset; i < n; i += side) corners.emplace_back(i, i - offset);
  }
  parallel_for(corners.size(), job.flops(), [&](Index task) {
    const auto [i, j] = corners[task];
    multiply_serially(job.block(i, j, std::min(side, n - i), std::min(side, n - j)));
  });
}

void multiply_in_blocks(const Product& job) {
  if (job.flops() < kFlopsWorthThreads || thread_count() == 1) return multiply_serially(job);
  if (job.symmetric) return multiply_triangle_in_blocks(job);
  const Index rows = job.out.rows, cols = job.out.cols, round = 2 * thread_count();
  const Index count = round * std::ceil(rows / kBlockSide * cols / kBlockSide / round);
  Index down = 1;
  const auto perimeter = [&](Index d) { return rows / d + cols / (count / d); };
  for (Index d = 2; d <= count; ++d) {
    if (count % d == 0 && perimeter(d) < perimeter(down)) down = d;
  }
  const Index height = side_of_blocks(rows, down), width = side_of_blocks(cols, count / down);
  // Opposite blocks share a task, which evens out the work of a triangular operand.
  parallel_for(count / 2, job.flops(), [&](Index task) {
    for (const Index block : {task, count - 1 - task}) {
      const Index i = block % down * height, j = block / down * width;
      if (i >= rows || j >= cols) continue;
      multiply_serially(job.block(i, j, std::min(height, rows - i), std::min(width, cols - j)));
    }
  });
}

// With a few rows on the left the job is bound by reading `right`, so packing would double it.
constexpr Index kThinRows = 4;

bool is_thin(const Product& job) {
  const ConstMatrix right = job.right;
  return job.left.rows <= kThinRows && right.row_stride > 0 && right.col_stride > 0 &&
         (right.row_stride == 1 || right.col_stride == 1);
}

void multiply_thin(const Product& job) {
  using Stride = Eigen::OuterStride<>;
  using Columns = Eigen::Map<const Eigen::MatrixXd, Eigen::Unaligned, Stride>;
  // A piece is long in the direction that is contiguous, and stays in cache between the rows.
  constexpr Index kLong = 1024, kShort = 64;
  const bool dots = job.right.col_stride == 1;
  const Index depth = job.left.cols, step = dots ? kLong : kShort;
  const double flops = kFlopsPerAccess * job.right.rows * depth;
  parallel_ranges(job.right.rows, dots ? kShort : kLong, flops, [&](Index first, Index count) {
    double sums[kThinRows][kLong], factors[kLong];
    for (Index i = 0; i < job.left.rows; ++i) std::fill_n(sums[i], count, 0.0);
    for (Index k = 0; k < depth; k += step) {
      const Index length = std::min(step, depth - k);
      const double* piece = &job.right(first, k);
      for (Index i = 0; i < job.left.rows; ++i) {
        for (Index p = 0; p < length; ++p) factors[p] = job.left(i, k + p);
        const ConstVector x(factors, length);
        Vector sum(sums[i], count);
        if (dots) {
          sum.noalias() +=
              Columns(piece, length, count, Stride(job.right.row_stride)).transpose() * x;
        } else {
          sum.noalias() += Columns(piece, count, length, Stride(job.right.col_stride)) * x;
        }
      }
    }
    for (Index i = 0; i < job.left.rows; ++i) {
      for (Index j = 0; j < count; ++j) {
        double& target = job.out(i, first + j);
        target = job.scale * sums[i][j] + (job.overwrite ? 0.0 : target);
      }
    }
  });
}

void multiply_shallow(const Product& job) {
  if (is_thin(job)) return multiply_thin(job);
  if (is_thin(job.transposed())) return multiply_thin(job.transposed());
  multiply_in_blocks(job.out.has_contiguous_rows() ? job : job.transposed());
}

// A small result of a long sum has too few tiles to share, so the threads split the sum instead.
void multiply_deep(const Product& job, Index parts) {
  const Index rows = job.out.rows, cols = job.out.cols, depth = job.left.cols;
  const Index step = parts ? ceil_div(depth, parts) : 1;
  Buffer memory;
  const Matrix partial = memory.matrix(parts * rows, cols);
  const double flops = job.flops() + kFlopsPerAccess * depth * (rows + cols);
  parallel_ranges(depth, step, flops, [&](Index k, Index count) {
    multiply_shallow({job.scale, job.left.col_range(k, count), job.right.col_range(k, count),
                      partial.row_range(k / step * rows, rows), true, job.symmetric});
  });
  parallel_ranges(rows, 16, kFlopsPerAccess * parts * rows * cols, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      const Index end = job.symmetric ? i + 1 : cols;
      for (Index j = 0; job.overwrite && j < end; ++j) job.out(i, j) = 0;
      for (Index part = 0; part < parts; ++part) {
        for (Index j = 0; j < end; ++j) job.out(i, j) += partial(part * rows + i, j);
      }
    }
  });
}

void run(const Product& job) {
  require(job.left.rows == job.out.rows && job.right.rows == job.out.cols &&
              job.left.cols == job.right.cols,
          "the shapes of a product must agree");
  if (job.out.rows == 0 || job.out.cols == 0) return;
  constexpr Index kShortestPart = 2048, kMostParts = 64, kSmallResult = 600;
  const Index parts = std::min(job.left.cols / kShortestPart, kMostParts) / 2 * 2;
  if (job.left.cols == 0 || (parts > 0 && std::max(job.out.rows, job.out.cols) <= kSmallResult)) {
    return multiply_deep(job, parts);
  }
  multiply_shallow(job);
}

}  // namespace

void multiply(ConstMatrix a, ConstMatrix b, Matrix out) {
  run({1.0, a, b.transposed(), out, true, false});
}

void add_product(double scale, ConstMatrix a, ConstMatrix b, Matrix out) {
  run({scale, a, b.transposed(), out, false, false});
}

void rank_update(double scale, ConstMatrix a, Matrix out) {
  require(out.has_contiguous_rows(), "a rank update needs contiguous rows");
  run({scale, a, a, out, false, true});
}

void mirror_lower(Matrix square) {
  const double flops = kFlopsPerAccess * square.rows * square.rows;
  parallel_ranges(square.rows, 16, flops, [&](Index first, Index count) {
    for (Index i = first + 1; i < square.rows; ++i) {
      for (Index j = first; j < std::min(i, first + count); ++j) square(j, i) = square(i, j);
    }
  });
}

void add_gram(double scale, ConstMatrix a, Matrix out) {
  rank_update(scale, a, out);
  mirror_lower(out);
}

}  // namespace berru
