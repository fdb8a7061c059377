#include "berru/jacobian.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "berru/simd.h"
// Keep these after simd.h, which sets up Eigen's core.
#include <Eigen/LU>
#include <Eigen/SparseLU>

namespace berru {
namespace {

// Right sides are solved this many at a time.
constexpr Index kGroup = 8;

// The largest power of two that is at most x. Scaling by it is exact.
double power_of_two(double x) {
  std::uint64_t bits;
  std::memcpy(&bits, &x, sizeof x);
  bits &= 0x7ff0000000000000;
  std::memcpy(&x, &bits, sizeof x);
  return x;
}

// The factors of a matrix whose entries are in the order of a Sparsity.
class Factors {
 public:
  virtual ~Factors() = default;
  virtual bool compute(const std::vector<double>& entries) = 0;

  // columns = diag(after) A^-1 diag(before) columns, or the same with A^-T.
  virtual void solve(Matrix columns, bool transposed, const double* before,
                     const double* after) = 0;
};

// Solves in groups of columns, shared among the threads, with an Eigen decomposition.
template <class Decomposition>
void solve_in_groups(Decomposition& lu, double flops_each, Index group, Matrix columns,
                     bool transposed, const double* before, const double* after) {
  parallel_ranges(columns.cols, group, flops_each * columns.cols, [&](Index first, Index count) {
    const Matrix part = columns.col_range(first, count);
    Eigen::MatrixXd b(part.rows, count), x;
    for (Index i = 0; i < part.rows; ++i)
      for (Index j = 0; j < count; ++j) b(i, j) = before[i] * part(i, j);
    if (transposed) {
      x = lu.transpose().solve(b);
    } else {
      x = lu.solve(b);
    }
    for (Index i = 0; i < part.rows; ++i)
      for (Index j = 0; j < count; ++j) part(i, j) = after[i] * x(i, j);
  });
}

class DenseFactors final : public Factors {
 public:
  // Up to this size a solve is a pair of plain loops that allocate nothing.
  static constexpr Index kSmall = 64;

  explicit DenseFactors(const Sparsity& sparsity)
      : sparsity_(sparsity), n_(sparsity.colours.size()), matrix_(n_, n_), lu_(n_), pivots_(n_) {
    matrix_.setZero();
  }

  bool compute(const std::vector<double>& entries) override {
    for (Index j = 0; j < n_; ++j)
      for (Index e = sparsity_.starts[j]; e < sparsity_.starts[j + 1]; ++e)
        matrix_(sparsity_.rows[e], j) = entries[e];
    lu_.compute(matrix_);
    pivots_ = lu_.matrixLU().diagonal().cwiseInverse();
    return pivots_.allFinite();
  }

  void solve(Matrix columns, bool transposed, const double* before, const double* after) override {
    if (n_ > kSmall)
      return solve_in_groups(lu_, 2.0 * n_ * n_, 8 * kGroup, columns, transposed, before, after);
    Index j = 0;
    for (; j + kGroup <= columns.cols; j += kGroup)
      substitute<kGroup>(columns.col_range(j, kGroup), transposed, before, after);
    for (; j < columns.cols; ++j) substitute<1>(columns.col_range(j, 1), transposed, before, after);
  }

 private:
  // P A = L U, where L has a unit diagonal.
  template <int Width>
  void substitute(Matrix columns, bool transposed, const double* before,
                  const double* after) const {
    using Row = Eigen::Array<double, Width, 1>;
    const ConstMatrix by_columns = row_major(lu_.matrixLU().data(), n_, n_);
    const ConstMatrix lu = transposed ? by_columns : by_columns.transposed();
    const auto& place = lu_.permutationP().indices();
    Row x[kSmall];
    for (Index i = 0; i < n_; ++i)
      for (int c = 0; c < Width; ++c) x[transposed ? i : place[i]][c] = before[i] * columns(i, c);
    for (Index i = 0; i < n_; ++i) {
      Row sum = x[i];
      for (Index j = 0; j < i; ++j) sum -= lu(i, j) * x[j];
      x[i] = sum * (transposed ? pivots_[i] : 1.0);
    }
    for (Index i = n_ - 1; i >= 0; --i) {
      Row sum = x[i];
      for (Index j = n_ - 1; j > i; --j) sum -= lu(i, j) * x[j];
      x[i] = sum * (transposed ? 1.0 : pivots_[i]);
    }
    for (Index i = 0; i < n_; ++i)
      for (int c = 0; c < Width; ++c) columns(i, c) = after[i] * x[transposed ? place[i] : i][c];
  }

  const Sparsity& sparsity_;
  Index n_;
  Eigen::MatrixXd matrix_;
  Eigen::PartialPivLU<Eigen::MatrixXd> lu_;
  Eigen::VectorXd pivots_;  // Their reciprocals.
};

class SparseFactors final : public Factors {
 public:
  explicit SparseFactors(const Sparsity& sparsity)
      : matrix_(sparsity.colours.size(), sparsity.colours.size()) {
    require(sparsity.starts.back() <= std::numeric_limits<int>::max(),
            "a sparse Jacobian must have under 2^31 entries");
    matrix_.resizeNonZeros(sparsity.rows.size());
    std::copy(sparsity.starts.begin(), sparsity.starts.end(), matrix_.outerIndexPtr());
    std::copy(sparsity.rows.begin(), sparsity.rows.end(), matrix_.innerIndexPtr());
    matrix_.coeffs().setOnes();
    lu_.analyzePattern(matrix_);
  }

  bool compute(const std::vector<double>& entries) override {
    std::copy(entries.begin(), entries.end(), matrix_.valuePtr());
    lu_.factorize(matrix_);
    return lu_.info() == Eigen::Success;
  }

  void solve(Matrix columns, bool transposed, const double* before, const double* after) override {
    const double flops = kFlopsPerAccess * (lu_.nnzL() + lu_.nnzU());
    solve_in_groups(lu_, flops, kGroup, columns, transposed, before, after);
  }

 private:
  Eigen::SparseMatrix<double> matrix_;
  Eigen::SparseLU<Eigen::SparseMatrix<double>> lu_;
};

std::unique_ptr<Factors> factors_for(const Sparsity& sparsity) {
  const Index n = sparsity.colours.size();
  if (n <= DenseFactors::kSmall || 8 * sparsity.starts.back() >= n * n)
    return std::make_unique<DenseFactors>(sparsity);
  return std::make_unique<SparseFactors>(sparsity);
}

}  // namespace

struct Jacobian::State {
  State(const Kernel& kernel, const Sparsity& pattern)
      : tangent(kernel),
        sparsity(pattern),
        n(pattern.colours.size()),
        evaluator(kernel),
        memory(kernel.input_sizes.size() + 1),
        values(pattern.rows.size()),
        entries(pattern.rows.size()),
        row_scales(n),
        column_scales(n),
        factors(factors_for(pattern)) {
    for (std::size_t i = 0; i < kernel.input_sizes.size(); ++i)
      inputs.push_back(memory[i].reserve(kernel.input_sizes[i] * kernel.lanes));
    output = memory.back().reserve(n * kernel.lanes);
    std::fill_n(inputs.back(), n * kernel.lanes, 0.0);
    for (Index j = 0; j < n; ++j) {
      const std::size_t run = pattern.colours[j] / kernel.lanes;
      if (run >= runs.size()) runs.resize(run + 1);
      runs[run].push_back({j, pattern.colours[j] % kernel.lanes});
    }
  }

  template <class Visit>
  void each_entry(Index column, const Visit& visit) const {
    for (Index e = sparsity.starts[column]; e < sparsity.starts[column + 1]; ++e)
      visit(e, sparsity.rows[e]);
  }

  // Sinkhorn's iteration brings the sums of magnitudes in all rows and columns near 1. Its limit,
  // and so the choice of pivots, does not depend on the units of the states or of the equations.
  bool equilibrate() {
    constexpr int kMostSweeps = 30;
    std::fill(column_scales.begin(), column_scales.end(), 1.0);
    bool balanced = false;
    for (int sweep = 0; sweep < kMostSweeps && !balanced; ++sweep) {
      std::fill(row_scales.begin(), row_scales.end(), 0.0);
      for (Index j = 0; j < n; ++j)
        each_entry(
            j, [&](Index e, Index i) { row_scales[i] += std::abs(entries[e]) * column_scales[j]; });
      for (double& scale : row_scales) scale = 1 / scale;
      balanced = true;
      for (Index j = 0; j < n; ++j) {
        double sum = 0;
        each_entry(j, [&](Index e, Index i) { sum += std::abs(entries[e]) * row_scales[i]; });
        // An empty row or column ends here too, as does any entry that is not finite.
        if (!std::isnormal(sum)) return false;
        balanced &= std::abs(sum * column_scales[j] - 1) < 0.5;
        column_scales[j] = 1 / sum;
      }
    }
    for (double& scale : row_scales) scale = power_of_two(scale);
    for (Index j = 0; j < n; ++j) {
      column_scales[j] = power_of_two(column_scales[j]);
      each_entry(j, [&](Index e, Index i) { entries[e] *= row_scales[i] * column_scales[j]; });
    }
    return true;
  }

  struct Seed {
    Index column, lane;
  };

  const Kernel& tangent;
  const Sparsity& sparsity;
  const Index n;
  Evaluator evaluator;
  std::vector<Buffer> memory;
  std::vector<double*> inputs;  // With every lane. The last is the direction, zero between runs.
  double* output;
  std::vector<std::vector<Seed>> runs;  // The columns that each run of the tangent gives.
  std::vector<double> values, entries;  // Of J, and of the matrix to factor.
  std::vector<double> row_scales, column_scales;
  std::unique_ptr<Factors> factors;
  bool factored = false;
};

Jacobian::Jacobian(const Kernel& tangent, const Sparsity& sparsity) {
  const Index n = sparsity.colours.size();
  require(n > 0 && Index(sparsity.starts.size()) == n + 1 &&
              sparsity.starts.back() == Index(sparsity.rows.size()),
          "a sparsity needs a start and a colour for each column");
  require(!tangent.input_sizes.empty() && tangent.input_sizes.back() == n &&
              tangent.output_sizes == std::vector<Index>{n},
          "the tangent must map a direction of the state to one output of that size");
  state_ = std::make_unique<State>(tangent, sparsity);
}

Jacobian::~Jacobian() = default;

const Kernel& Jacobian::tangent() const { return state_->tangent; }

void Jacobian::evaluate(const double* const* inputs) {
  State& s = *state_;
  const Index lanes = s.tangent.lanes;
  for (std::size_t k = 0; k + 1 < s.inputs.size(); ++k)
    for (Index i = 0; i < s.tangent.input_sizes[k]; ++i)
      std::fill_n(s.inputs[k] + i * lanes, lanes, inputs[k][i]);
  double* direction = s.inputs.back();
  for (const auto& run : s.runs) {
    for (const State::Seed& seed : run) direction[seed.column * lanes + seed.lane] = 1;
    s.evaluator(s.inputs.data(), &s.output);
    for (const State::Seed& seed : run) {
      direction[seed.column * lanes + seed.lane] = 0;
      s.each_entry(seed.column,
                   [&](Index e, Index i) { s.values[e] = s.output[i * lanes + seed.lane]; });
    }
  }
}

bool Jacobian::factor(double identity, double scale) {
  State& s = *state_;
  for (Index j = 0; j < s.n; ++j)
    s.each_entry(
        j, [&](Index e, Index i) { s.entries[e] = scale * s.values[e] + (i == j ? identity : 0); });
  return s.factored = s.equilibrate() && s.factors->compute(s.entries);
}

void Jacobian::solve(Matrix columns, bool transposed) {
  State& s = *state_;
  require(s.factored && columns.rows == s.n, "a solve needs factors, and a row for each state");
  const double *rows = s.row_scales.data(), *cols = s.column_scales.data();
  s.factors->solve(columns, transposed, transposed ? cols : rows, transposed ? rows : cols);
}

}  // namespace berru
