#include "berru/spectrum.h"

#include "berru/simd.h"
// Keep this after simd.h, which sets up Eigen's core.
#include <Eigen/Eigenvalues>

namespace berru {

void symmetric_eigen(ConstMatrix a, Span<double> values, Matrix vectors) {
  const Index n = values.size;
  require(a.rows == n && a.cols == n && vectors.rows == n && vectors.cols == n,
          "symmetric_eigen needs square matrices of one size");
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
      Eigen::MatrixXd::NullaryExpr(n, n, [&](Index i, Index j) { return a(i, j); }));
  require(solver.info() == Eigen::Success, "the eigenvalues did not converge");
  for (Index i = 0; i < n; ++i) {
    values[i] = solver.eigenvalues()[i];
    for (Index j = 0; j < n; ++j) vectors(i, j) = solver.eigenvectors()(i, j);
  }
}

}  // namespace berru
