#include "berru/misfit.h"

#include <numeric>

#include "berru/integration_run.h"

namespace berru {
namespace {

// What one observation sees, and the weights on that. Both are (elements, lanes).
struct Comparison {
  const Observed& observed;
  const double* seen;
  double* weights;
  Index lanes;
  bool is_tangent;

  Index offset(Index i) const {
    return lanes * (observed.index.size ? observed.index[i] : observed.first + i * observed.step);
  }
  double target(Index i) const { return is_tangent ? 0 : observed.values[i]; }

  // Adds R^-1 times the residuals to the weights, and returns their chi2.
  double weigh() const { return observed.layout ? weigh_correlated() : weigh_independent(); }

  double weigh_range(Index first, Index count) const {
    const Span<const double> root = observed.inverse_root;
    double chi2 = 0;
    for (Index i = first; i < first + count; ++i) {
      const double scale = root[root.size > 1 ? i : 0], value = target(i);
      const auto add = [&](Index at) {
        const double z = scale * (seen[at] - value);
        chi2 += z * z;
        weights[at] += scale * z;
      };
      const Index at = offset(i);
      if (lanes == 1) {
        add(at);
      } else {
        for (Index lane = 0; lane < lanes; ++lane) add(at + lane);
      }
    }
    return chi2;
  }

  double weigh_independent() const {
    const Index count = observed.values.size;
    const double flops = 2 * kFlopsPerElement * count * lanes;
    // Listed places may repeat, so threads cannot share them.
    if (observed.index.size || flops < kFlopsWorthThreads) return weigh_range(0, count);
    // The pieces do not depend on the threads, so neither does the sum.
    std::vector<double> pieces(ceil_div(count, kShareGrain));
    in_shares(count, flops, [&](Index first, Index size) {
      for (Index i = first; i < first + size; i += kShareGrain) {
        pieces[i / kShareGrain] = weigh_range(i, std::min(kShareGrain, count - i));
      }
    });
    return std::accumulate(pieces.begin(), pieces.end(), 0.0);
  }

  double weigh_correlated() const {
    const Index count = observed.values.size;
    const Scratch memory(2 * count * lanes);
    const Matrix residuals = row_major(memory.data(), lanes, count);
    const Matrix whitened = row_major(memory.data() + count * lanes, lanes, count);
    for (Index i = 0; i < count; ++i) {
      for (Index l = 0; l < lanes; ++l) residuals(l, i) = seen[offset(i) + l] - target(i);
    }
    times_root(*observed.layout, observed.inverse_root, residuals, whitened);
    root_times(*observed.layout, observed.inverse_root, whitened, residuals);
    for (Index i = 0; i < count; ++i) {
      for (Index l = 0; l < lanes; ++l) weights[offset(i) + l] += residuals(l, i);
    }
    return std::inner_product(whitened.data, whitened.data + count * lanes, whitened.data, 0.0);
  }
};

// Adds the term's gradient at x to `weights`, which are on one copy, and returns its chi2.
double weigh(const Dynamics& dynamics, const MisfitTerm& term, const double* x, double* weights) {
  const Index lanes = dynamics.rhs->lanes, copies = dynamics.copies;
  const Index size = dynamics.state_size() / copies;
  if (!term.kernels) {
    return Comparison{term.observed, x + (copies - 1) * size, weights, lanes, copies > 1}.weigh();
  }
  const auto [forward, adjoint] = *term.kernels;
  const Index width = adjoint->input_sizes[1] * lanes;
  const Scratch memory((copies + 1) * width + size);
  double* const seen = memory.data();
  double *const on_seen = seen + copies * width, *const on_state = on_seen + width;

  Evaluator{*forward}(&x, &seen);
  std::fill_n(on_seen, width, 0.0);
  const double chi2 =
      Comparison{term.observed, on_seen - width, on_seen, lanes, copies > 1}.weigh();
  const double* const inputs[] = {x, on_seen};
  Evaluator{*adjoint}(inputs, &on_state);
  add_scaled(1, on_state, size, weights);
  return chi2;
}

}  // namespace

bool sweep_misfit(const Dynamics& dynamics, const Mesh& mesh, const std::vector<MisfitTerm>& terms,
                  ConstMatrix states, ConstMatrix parameters, Index memory, Matrix costs,
                  Matrix state_gradients, Matrix parameter_gradients) {
  require(costs.cols == static_cast<Index>(terms.size()) && costs.cols == mesh.output_steps.size &&
              costs.rows == state_gradients.rows && costs.has_contiguous_rows(),
          "a misfit needs a term and a cost for each output");
  const Index last_copy = dynamics.weight_size() - dynamics.state_size() / dynamics.copies;
  sweep_runs(dynamics, mesh, states, parameters, std::max(memory, least_adjoint_memory(dynamics)),
             state_gradients, parameter_gradients, [&](Index i, Stepper&, const Sweep& sweep) {
               sweep([&](Index j, const double* x, double* weights, double*) {
                 costs(i, terms[j].number) = weigh(dynamics, terms[j], x, weights + last_copy) / 2;
               });
             });
  for (const Matrix& results : {costs, state_gradients, parameter_gradients}) {
    for (Index i = 0; i < results.rows; ++i) {
      if (!is_finite(results.row(i), results.cols)) return false;
    }
  }
  return true;
}

}  // namespace berru
