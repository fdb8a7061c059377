#include "berru/integration.h"

#include "berru/integration_run.h"

namespace berru {
namespace {

void require_outputs(const Dynamics& dynamics, const Mesh& mesh, ConstMatrix outputs) {
  require(outputs.cols == mesh.output_times.size * dynamics.output_size() &&
              outputs.has_contiguous_rows(),
          "a run needs a value, or a weight, for each element of each output");
}

}  // namespace

void integrate(const Dynamics& dynamics, const Mesh& mesh, ConstMatrix states,
               ConstMatrix parameters, Matrix outputs) {
  require_rows(mesh, outputs.rows, states, dynamics.state_size(), parameters,
               dynamics.parameter_size());
  require_outputs(dynamics, mesh, outputs);
  parallel_for(outputs.rows, flops_of_runs(dynamics, mesh, outputs.rows), [&](Index i) {
    Run run(dynamics, mesh, row_for(states, i), row_for(parameters, i));
    run.forward([&](Index j, const double* x) {
      run.stepper().observe(mesh.output_times[j], x, outputs.row(i) + j * dynamics.output_size());
    });
  });
}

Index least_adjoint_memory(const Dynamics& dynamics) {
  constexpr Index kFewestCheckpoints = 8;
  const Index bytes = 8 * Arrays::stride_for(dynamics.state_size());
  return bytes * (tableau_named(dynamics.method).stages + 2 + kFewestCheckpoints);
}

void integrate_adjoint(const Dynamics& dynamics, const Mesh& mesh, ConstMatrix states,
                       ConstMatrix parameters, ConstMatrix weights, Index memory, Matrix outputs,
                       Matrix state_gradients, Matrix parameter_gradients) {
  require_outputs(dynamics, mesh, outputs);
  require_outputs(dynamics, mesh, weights);
  require(dynamics.observe_adjoint && outputs.rows == state_gradients.rows,
          "an adjoint needs that of its outputs, and a gradient for each run");
  const auto each = [&](Index i, Stepper& stepper, const Sweep& sweep) {
    sweep([&](Index j, const double* x, double* state_weights, double* gradient) {
      const double time = mesh.output_times[j];
      const Index first = j * dynamics.output_size();
      stepper.observe(time, x, outputs.row(i) + first);
      stepper.observe_reverse(time, x, row_for(weights, i) + first, state_weights, gradient);
    });
  };
  sweep_runs(dynamics, mesh, states, parameters, memory, state_gradients, parameter_gradients,
             each);
}

}  // namespace berru
