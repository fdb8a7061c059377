#include "berru/product.h"

#include <vector>

#include "berru/buffer.h"
#include "berru/panel.h"
#include "berru/threads.h"

namespace berru {
namespace {

// A tile's rows stay in the first-level cache, a task's columns in the second, and the packed
// operands of one pass in the third.
constexpr Index kDepth = 320;
constexpr Index kTaskCols = 192, kTaskRows = 384;
constexpr Index kPassCols = 11 * kTaskCols, kPassRows = 11 * kTaskRows;

// out (m, n) = scale * left (m, k) * right (n, k)', with the rows of `out` contiguous if any are.
struct Product {
  double scale;
  ConstMatrix left, right;
  Matrix out;
  bool overwrite;
  bool symmetric;  // `right` is `left`, and only the lower triangle is wanted.

  double flops() const { return 2.0 * out.rows * out.cols * left.cols; }
  Product transposed() const { return {scale, right, left, out.transposed(), overwrite, false}; }
};

struct Panel {
  const double* values;
  Index first, end;  // The columns outside this range are zero.
};

Panel packed_and_trimmed(ConstMatrix source, double* values) {
  pack_panel(source, values);
  const auto is_zero = [&](Index k) {
    using Column = Eigen::Array<double, kTileWidth, 1>;
    return Eigen::Map<const Column>(values + k * kTileWidth).abs().maxCoeff() == 0;
  };
  Panel panel{values, 0, source.cols};
  while (panel.first < panel.end && is_zero(panel.first)) ++panel.first;
  while (panel.first < panel.end && is_zero(panel.end - 1)) --panel.end;
  return panel;
}

// `out` is at most kTileRows by kTileWidth. Both operands point into panels.
void multiply_tile(const Product& job, const double* left, const double* right, Index depth,
                   Matrix out) {
  const bool whole = out.rows == kTileRows && out.cols == kTileWidth && out.col_stride == 1;
  RegisterTile<kTileRows, kTileVectors> tile;
  if (whole) tile.each([&](int i, int v) { __builtin_prefetch(out.row(i) + v * kLanes, 1); });
  for (Index k = 0; k < depth; ++k, left += kTileWidth, right += kTileWidth) {
    tile.add([&](int i) { return left[i]; }, right);
  }

  if (whole) {
    const Packet scale = broadcast(job.scale);
    const bool overwrite = job.overwrite;
    tile.each([&](int i, int v) {
      double* target = out.row(i) + v * kLanes;
      store(target, multiply_add(scale, tile.sum[i][v], overwrite ? broadcast(0.0) : load(target)));
    });
    return;
  }
  double sums[kTileRows * kTileWidth];
  tile.write(sums, kTileWidth);
  for (Index i = 0; i < out.rows; ++i) {
    for (Index j = 0; j < out.cols; ++j) {
      out(i, j) = job.scale * sums[i * kTileWidth + j] + (job.overwrite ? 0.0 : out(i, j));
    }
  }
}

// A product small enough for both operands to be packed at once.
void multiply_pass(const Product& job) {
  const Matrix out = job.out;
  const Index left_count = ceil_div(out.rows, kTileWidth), depth = job.left.cols;
  const Index right_offset = job.symmetric ? 0 : left_count;
  const Index count = right_offset + ceil_div(out.cols, kTileWidth);

  thread_local Buffer buffer;
  double* const values = buffer.reserve(count * depth * kTileWidth);
  Panel panels[(kPassRows + kPassCols) / kTileWidth];
  parallel_for(count, job.flops(), [&](Index p) {
    const ConstMatrix source = p < left_count ? job.left : job.right;
    const Index first = (p < left_count ? p : p - left_count) * kTileWidth;
    const Index rows = std::min<Index>(kTileWidth, source.rows - first);
    panels[p] = packed_and_trimmed(source.row_range(first, rows), values + p * depth * kTileWidth);
  });

  const Index col_tasks = ceil_div(out.cols, kTaskCols);
  Index task_rows = kTaskRows;
  while (task_rows > kTileWidth &&
         ceil_div(out.rows, task_rows) * col_tasks < 16 * thread_count()) {
    task_rows /= 2;
  }
  const Index row_tasks = ceil_div(out.rows, task_rows);
  parallel_for(row_tasks * col_tasks, job.flops(), [&](Index task) {
    const Index row = task % row_tasks * task_rows, col = task / row_tasks * kTaskCols;
    for (Index i = row; i < std::min(out.rows, row + task_rows); i += kTileRows) {
      const Panel& left = panels[i / kTileWidth];
      const Index height = std::min<Index>(kTileRows, out.rows - i);
      const Index col_end = std::min(job.symmetric ? i + height : out.cols, col + kTaskCols);
      for (Index j = col; j < col_end; j += kTileWidth) {
        const Panel& right = panels[right_offset + j / kTileWidth];
        const Index first = std::max(left.first, right.first), end = std::min(left.end, right.end);
        if (first >= end && !job.overwrite) continue;
        multiply_tile(job, left.values + first * kTileWidth + i % kTileWidth,
                      right.values + first * kTileWidth, end - first,
                      out.block(i, j, height, std::min<Index>(kTileWidth, out.cols - j)));
      }
    }
  });
}

void multiply_packed(const Product& job) {
  const Index depth = job.left.cols;
  const Index step = ceil_div(ceil_div(depth, ceil_div(depth, kDepth)), kLanes) * kLanes;
  const Index pass_rows = job.symmetric ? kPassCols : kPassRows;
  for (Index i = 0; i < job.out.rows; i += pass_rows) {
    const Index rows = std::min(pass_rows, job.out.rows - i);
    for (Index j = 0; j < (job.symmetric ? i + rows : job.out.cols); j += kPassCols) {
      const Index cols = std::min(kPassCols, job.out.cols - j);
      for (Index k = 0; k < depth; k += step) {
        const Index count = std::min(step, depth - k);
        multiply_pass({job.scale, job.left.block(i, k, rows, count),
                       job.right.block(j, k, cols, count), job.out.block(i, j, rows, cols),
                       job.overwrite && k == 0, job.symmetric && i == j});
      }
    }
  }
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
  multiply_packed(job.out.has_contiguous_rows() ? job : job.transposed());
}

// A small result of a long sum has too few tiles to share, so the threads split the sum instead.
void multiply_deep(const Product& job, Index parts) {
  const Index rows = job.out.rows, cols = job.out.cols, depth = job.left.cols;
  const Index step = parts ? ceil_div(depth, parts) : 1;
  std::vector<double> partial(parts * rows * cols);
  const double flops = job.flops() + kFlopsPerAccess * depth * (rows + cols);
  parallel_ranges(depth, step, flops, [&](Index k, Index count) {
    multiply_shallow({job.scale, job.left.col_range(k, count), job.right.col_range(k, count),
                      row_major(&partial[k / step * rows * cols], rows, cols), true,
                      job.symmetric});
  });
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) {
      double sum = job.overwrite ? 0.0 : job.out(i, j);
      for (Index part = 0; part < parts; ++part) sum += partial[(part * rows + i) * cols + j];
      job.out(i, j) = sum;
    }
  }
}

void run(const Product& job) {
  require(job.left.rows == job.out.rows && job.right.rows == job.out.cols &&
              job.left.cols == job.right.cols,
          "the shapes of a product must agree");
  if (job.out.rows == 0 || job.out.cols == 0) return;
  constexpr Index kShortestPart = 2048, kMostParts = 64;
  const Index parts = std::min(job.left.cols / kShortestPart, kMostParts);
  if (job.left.cols == 0) return multiply_deep(job, 0);
  if (parts > 1 && std::max(job.out.rows, job.out.cols) <= kTaskCols) {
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
