// One Runge-Kutta step, forwards or in reverse. Private to the core's sources.
#pragma once

#include <optional>

#include "berru/integration.h"
#include "berru/stepper_arrays.h"
#include "berru/tableau.h"

namespace berru {

// Arrays of the state's size that are passed in must come from Arrays.
class Stepper {
 public:
  Stepper(const Dynamics& dynamics, const double* parameters);

  const Tableau& tableau() const { return tableau_; }
  Index size() const { return size_; }
  Index stride() const { return stride_; }
  Index output_size() const { return dynamics_.output_size(); }
  Index parameter_size() const { return parameter_size_; }
  Index weight_size() const { return weight_size_; }
  Index gradient_size() const { return gradient_size_; }

  bool has_costly_stages() const {
    return jacobian_ || dynamics_.rhs->flops > kFlopsPerElement * size_;
  }

  void use_parameters(const double* parameters) { parameters_ = parameters; }

  // Steps from x to `next`, leaving the stages' states in tableau().stages arrays at `stages`, or
  // in scratch_stages() if that is null. The first is x, and is not written. Returns false if an
  // implicit stage did not converge. With `slope_known`, slope(0) is f at x already. With no
  // `next`, only the stages are wanted.
  bool advance(double t, double h, const double* x, double* next, double* stages = nullptr,
               bool slope_known = false);

  // The local error of the last step, which ended at `next`. For an explicit method this leaves
  // f at `next` in slope(tableau().stages).
  void estimate_error(double t, double h, const double* next, double* error);

  // Turns `weights` from those on the end of a step into those on its start x, and adds to the
  // parameters' gradient.
  bool reverse(double t, double h, const double* x, const double* stages, double* weights,
               double* gradient);

  void observe(double t, const double* x, double* out);
  // Adds the gradient of output_weights * observe(t, x) to those of the state and the parameters.
  void observe_reverse(double t, const double* x, const double* output_weights, double* weights,
                       double* gradient);

  double* slope(int stage) const { return slopes_[stage]; }
  void reuse_last_slope() { std::swap(slopes_[0], slopes_[tableau_.stages]); }
  double* scratch_stages() const { return scratch_stages_; }

  // The first element that is not finite, if any.
  std::optional<Index> first_not_finite(const double* x) const;
  // The element whose correction was the largest when an implicit stage last failed.
  Index least_converged() const { return least_converged_; }

 private:
  struct Sum;
  static constexpr Index kMostLanes = 8;

  void set_time(double t, double inside) {
    std::fill_n(time_, kMostLanes, t);
    std::fill_n(inside_, kMostLanes, inside);
  }
  Sum stage_sum(const double* coefficients, int count, double h, const double* x,
                double* out) const;
  Sum weight_sum(int stage, double h, const double* weights, double* out) const;
  void add_parameter_gradient(double* gradient, double factor = 1) const {
    if (gradient_size_) add_scaled(factor, parameter_term_.data(), gradient_size_, gradient);
  }

  void advance_classically(double t, double h, const double* x, double* next, double* stages);
  void reverse_classically(double t, double h, const double* x, const double* stages,
                           double* weights, double* gradient);

  bool advance_implicitly(double t, double h, const double* x, double* next, double* stages);
  bool reverse_implicitly(double t, double h, const double* stages, const double* weights,
                          double* gradient);
  template <class Residual>
  bool iterate(double step, const double* state, double* unknown, bool transposed,
               const Residual& residual);
  bool refactor(double step, const double* state);
  void solve(double* columns, bool transposed);

  const Dynamics& dynamics_;
  const Tableau& tableau_;
  const double* parameters_;
  const Index lanes_, size_, stride_, parameter_size_, weight_size_, gradient_size_;
  const bool is_classical_;
  Evaluator rhs_;
  std::optional<Evaluator> observe_, rhs_adjoint_, observe_adjoint_;
  const Arrays memory_;
  double *slopes_[kMostStages], *scratch_stages_, *work_[3];
  const Scratch parameter_term_;
  alignas(64) double time_[kMostLanes], inside_[kMostLanes];

  std::optional<Jacobian> jacobian_;
  std::vector<double> one_lane_;
  double factored_step_ = 0;
  Index least_converged_ = 0;
};

}  // namespace berru
