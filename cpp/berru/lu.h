// LU factors of matrices that share one sparsity. Private to the core's sources.
#pragma once

#include "berru/jacobian.h"

namespace berru {

class Factors {
 public:
  virtual ~Factors() = default;

  // `entries` are in the order of the sparsity. Returns false if the matrix is singular.
  virtual bool compute(const std::vector<double>& entries) = 0;

  // columns = diag(after) A^-1 diag(before) columns, or the same with A^-T.
  virtual void solve(Matrix columns, bool transposed, const double* before,
                     const double* after) = 0;
};

// Dense or sparse, whichever suits. The sparsity must outlive them.
std::unique_ptr<Factors> factors_for(const Sparsity& sparsity);

}  // namespace berru
