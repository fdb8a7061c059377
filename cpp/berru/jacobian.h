// The Jacobian J of a traced function in its state, and solves with a I + b J.
#pragma once

#include <memory>

#include "berru/kernel.h"

namespace berru {

// Where J (n, n) may be non-zero: column j has the ascending rows[starts[j] : starts[j + 1]], which
// include j. Columns of one colour share no row, so one tangent gives them all.
struct Sparsity {
  std::vector<Index> starts, rows, colours;
};

// Not for use by several threads at once.
class Jacobian {
 public:
  // The inputs of `tangent` are those of the function, then a direction of the state. Its output
  // is J times that direction. Both arguments must outlive this object.
  Jacobian(const Kernel& tangent, const Sparsity& sparsity);
  ~Jacobian();

  const Kernel& tangent() const;

  // Takes the function's inputs with one lane each, whatever the lanes of the kernel.
  void evaluate(const double* const* inputs);

  // Factors identity * I + scale * J by dense or sparse LU, whichever suits the sparsity. Returns
  // false if that is singular or not finite.
  bool factor(double identity, double scale);

  // Replaces each column of `columns` (n, k), of any strides, by the solution for that right side.
  void solve(Matrix columns, bool transposed);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace berru
