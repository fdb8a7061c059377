#include "berru/cholesky.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "berru/buffer.h"
#include "berru/panel.h"
#include "berru/product.h"
#include "berru/reduction.h"
#include "berru/threads.h"

namespace berru {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

// Larger triangles are halved, which turns nearly all of the work into matrix products.
constexpr Index kLeaf = 48;

Index half_of(Index n) { return ceil_div(n / 2, kTileWidth) * kTileWidth; }

template <class Visit>
void each_row(Matrix a, const Visit& visit) {
  parallel_ranges(a.rows, 64, kFlopsPerAccess * a.rows * a.cols, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) visit(i);
  });
}

void copy_lower(ConstMatrix from, Matrix to) {
  each_row(to, [&](Index i) {
    for (Index j = 0; j <= i; ++j) to(i, j) = from(i, j);
    std::fill(to.row(i) + i + 1, to.row(i) + to.cols, 0.0);
  });
}

void solve_leaf(ConstMatrix lower, Matrix rows) {
  const double flops = 4.0 * rows.rows * rows.cols * rows.cols;
  parallel_ranges(rows.rows, kTileWidth, flops, [&](Index first, Index count) {
    using Column = Eigen::Array<double, kTileWidth, 1>;
    Column panel[kLeaf];
    pack_panel(rows.row_range(first, count), panel[0].data());
    for (Index j = 0; j < rows.cols; ++j) {
      Column x = panel[j];
      for (Index k = 0; k < j; ++k) x -= lower(j, k) * panel[k];
      panel[j] = x / lower(j, j);
    }
    for (Index i = 0; i < count; ++i) {
      for (Index j = 0; j < rows.cols; ++j) rows(first + i, j) = panel[j][i];
    }
  });
}

bool factor_leaf(Matrix a) {
  for (Index j = 0; j < a.rows; ++j) {
    const ConstVector done(a.row(j), j);
    const double pivot = a(j, j) - done.squaredNorm();
    if (!(pivot > 0)) return false;
    a(j, j) = std::sqrt(pivot);
    for (Index i = j + 1; i < a.rows; ++i) {
      a(i, j) = (a(i, j) - ConstVector(a.row(i), j).dot(done)) / a(j, j);
    }
  }
  return true;
}

bool factor_lower(Matrix a) {
  if (a.rows <= kLeaf) return factor_leaf(a);
  const Index head = half_of(a.rows), tail = a.rows - head;
  const Matrix first = a.block(0, 0, head, head), below = a.block(head, 0, tail, head),
               second = a.block(head, head, tail, tail);
  if (!factor_lower(first)) return false;
  solve_lower(first, below);
  rank_update(-1.0, below, second);
  return factor_lower(second);
}

// Cholesky with diagonal pivoting on the correlations of `a`. Rows stay where they are.
RevealedRank pivoted_cholesky(ConstMatrix a, Matrix root, Span<Index> pivots) {
  const Index n = a.rows;
  std::vector<double> deviation(n), remaining(n);
  for (Index i = 0; i < n; ++i) deviation[i] = std::sqrt(a(i, i));
  Buffer schur_memory, panel_memory;
  const Matrix schur = schur_memory.matrix(n, n), panel = panel_memory.matrix(kLeaf, n);
  each_row(schur, [&](Index i) {
    // A zero variance is left unscaled and huge, so that any covariance beside it shows.
    const auto scale = [&](Index k) { return deviation[k] > 0 ? deviation[k] : 1e-100; };
    for (Index j = 0; j < n; ++j) schur(i, j) = a(i, j) / scale(i) / scale(j);
    std::fill_n(root.row(i), n, 0.0);
    remaining[i] = schur(i, i);
  });

  const double negligible = 4 * n * kEpsilon;
  Index rank = 0, filled = kLeaf;
  while (filled == kLeaf) {
    for (filled = 0; filled < kLeaf; ++filled, ++rank) {
      const Index p = std::max_element(remaining.begin(), remaining.end()) - remaining.begin();
      if (rank == n || !(remaining[p] > negligible)) break;
      const Matrix column = panel.row_range(filled, 1), earlier = panel.row_range(0, filled);
      for (Index i = 0; i < n; ++i) column(0, i) = i < p ? schur(p, i) : schur(i, p);
      add_product(-1.0, earlier.col_range(p, 1).transposed(), earlier, column);
      for (Index k = 0; k < rank; ++k) column(0, pivots[k]) = 0;
      Vector values(column.data, n);
      values /= std::sqrt(remaining[p]);
      Vector(remaining.data(), n) -= values.cwiseAbs2();
      remaining[p] = 0;
      pivots[rank] = p;
    }
    rank_update(-1.0, panel.row_range(0, filled).transposed(), schur);
    each_row(root.col_range(0, filled), [&](Index i) {
      for (Index k = 0; k < filled; ++k) root(i, rank - filled + k) = deviation[i] * panel(k, i);
    });
  }

  double remainder = 0;
  for (Index i = 0; i < n; ++i) {
    const ConstVector row(schur.row(i), i + 1);
    remainder = std::max(remainder, row.allFinite() ? row.cwiseAbs().maxCoeff() : HUGE_VAL);
  }
  return {rank, remainder};
}

}  // namespace

bool cholesky(Matrix a) {
  require(a.rows == a.cols && a.has_contiguous_rows(), "cholesky needs square, contiguous rows");
  if (!factor_lower(a)) return false;
  each_row(a, [&](Index i) { std::fill(a.row(i) + i + 1, a.row(i) + a.cols, 0.0); });
  return true;
}

void solve_lower(ConstMatrix lower, Matrix rows) {
  const Index n = rows.cols;
  require(lower.rows == n && lower.cols == n, "the shapes of a triangular solve must agree");
  if (n <= kLeaf) return solve_leaf(lower, rows);
  const Index head = half_of(n), tail = n - head;
  solve_lower(lower.block(0, 0, head, head), rows.col_range(0, head));
  add_product(-1.0, rows.col_range(0, head), lower.block(head, 0, tail, head).transposed(),
              rows.col_range(head, tail));
  solve_lower(lower.block(head, head, tail, tail), rows.col_range(head, tail));
}

void invert_lower(ConstMatrix lower, Matrix out) {
  each_row(out, [&](Index i) {
    std::fill_n(out.row(i), out.cols, 0.0);
    out(i, i) = 1;
  });
  solve_lower(lower, out);
}

double inverse_cholesky(ConstMatrix a, Matrix out) {
  const Index n = a.rows;
  require(a.cols == n && out.rows == n && out.cols == n && out.has_contiguous_rows(),
          "inverse_cholesky needs two square matrices of one size");
  Buffer memory;
  const Matrix lower = memory.matrix(n, n);
  double shift = 0;
  for (;; shift = std::max(100 * shift, 4 * n * kEpsilon)) {
    require(shift < 1, "inverse_cholesky needs a positive semidefinite matrix");
    copy_lower(a, lower);
    for (Index i = 0; i < n; ++i) lower(i, i) *= 1 + shift;
    if (factor_lower(lower)) break;
  }
  invert_lower(lower, out);

  std::vector<double> precision(n);
  squared_row_norms(out, {precision.data(), n});
  double amplification = shift > 0 ? 1 / kEpsilon : 1;
  for (Index i = 0; i < n; ++i) amplification = std::max(amplification, a(i, i) * precision[i]);
  return amplification;
}

RevealedRank reveal_rank(ConstMatrix a, Matrix root, Span<Index> pivots) {
  // A smaller pivot, relative to its variance, may be the rounding error of an exact zero.
  constexpr double kSafePivot = 1e-8;
  copy_lower(a, root);
  bool safe = cholesky(root);
  for (Index i = 0; safe && i < a.rows; ++i) safe = root(i, i) * root(i, i) > kSafePivot * a(i, i);
  if (!safe) return pivoted_cholesky(a, root, pivots);
  std::iota(pivots.begin(), pivots.end(), 0);
  return {a.rows, 0.0};
}

}  // namespace berru
