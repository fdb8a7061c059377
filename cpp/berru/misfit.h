// The misfit of a run to observations at its outputs, and its gradient, in one sweep.
#pragma once

#include <optional>
#include <utility>

#include "berru/blocks.h"
#include "berru/integration.h"

namespace berru {

// Value i measures one element of the state, or of an operator's result: `index[i]`, or with no
// index `first + i * step`.
struct Observed {
  Span<const double> values;
  Span<const Index> index;
  Index first, step;
  // G, with R^-1 = G G'. Without a layout it is a diagonal, or one number for all of it.
  Span<const double> inverse_root;
  std::optional<BlockLayout> layout;
};

// One for each output of the mesh.
struct MisfitTerm {
  Index number;  // Its column among the costs.
  Observed observed;
  // The operator on all the copies of the state, and the adjoint of the operator on one.
  std::optional<std::pair<const Kernel*, const Kernel*>> kernels;
};

// With one copy of the state, each cost is half a chi2, and the gradients are those of their sum.
// With two, the second is a tangent, and what it observes stands for the residual: the gradients
// are then a Gauss-Newton product. They are in the last copy, if the adjoint has several.
//
// Rows are runs, as for integrate_adjoint, but `memory` is raised to the least that works. Returns
// whether all results are finite. Throws StepFailure.
bool sweep_misfit(const Dynamics& dynamics, const Mesh& mesh, const std::vector<MisfitTerm>& terms,
                  ConstMatrix states, ConstMatrix parameters, Index memory, Matrix costs,
                  Matrix state_gradients, Matrix parameter_gradients);

}  // namespace berru
