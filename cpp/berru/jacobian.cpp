#include "berru/jacobian.h"

#include <cmath>
#include <cstring>

#include "berru/lu.h"

namespace berru {
namespace {

// The largest power of two that is at most x. Scaling by it is exact.
double power_of_two(double x) {
  std::uint64_t bits;
  std::memcpy(&bits, &x, sizeof x);
  bits &= 0x7ff0000000000000;
  std::memcpy(&x, &bits, sizeof x);
  return x;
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
