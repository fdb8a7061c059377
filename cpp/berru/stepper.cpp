#include "berru/stepper.h"

#include <cmath>

#include "berru/stepper_sum.h"

namespace berru {
namespace {

constexpr double kOnes[kMostStages] = {1, 1, 1, 1, 1, 1, 1};

}  // namespace

Stepper::Stepper(const Dynamics& dynamics, const double* parameters)
    : dynamics_(dynamics),
      tableau_(tableau_named(dynamics.method)),
      parameters_(parameters),
      lanes_(dynamics.rhs->lanes),
      size_(dynamics.state_size()),
      stride_(Arrays::stride_for(size_)),
      parameter_size_(dynamics.parameter_size()),
      weight_size_(dynamics.weight_size()),
      gradient_size_(dynamics.gradient_size()),
      is_classical_(tableau_.name == "rk4"),
      rhs_(*dynamics.rhs),
      memory_(size_, (is_classical_ ? 1 : tableau_.stages + 1) + tableau_.stages + 3),
      parameter_term_(gradient_size_) {
  require(lanes_ <= kMostLanes, "a kernel has too many lanes");
  Index taken = 0;
  for (int i = 0; i <= (is_classical_ ? 0 : tableau_.stages); ++i) slopes_[i] = memory_[taken++];
  for (double*& work : work_) work = memory_[taken++];
  scratch_stages_ = memory_[taken];

  if (dynamics.observe) observe_.emplace(*dynamics.observe);
  if (dynamics.rhs_adjoint) rhs_adjoint_.emplace(*dynamics.rhs_adjoint);
  if (dynamics.observe_adjoint) observe_adjoint_.emplace(*dynamics.observe_adjoint);
  if (tableau_.diagonal != 0) {
    require(dynamics.tangent && dynamics.sparsity && (!rhs_adjoint_ || weight_size_ == size_),
            "an implicit method needs a Jacobian, and any adjoint on all its copies");
    jacobian_.emplace(*dynamics.tangent, *dynamics.sparsity);
    one_lane_.resize((size_ + parameter_size_) / lanes_ / dynamics.copies);
  }
}

bool Stepper::advance(double t, double h, const double* x, double* next, double* stages,
                      bool slope_known) {
  if (is_classical_) return advance_classically(t, h, x, next, stages), true;
  if (jacobian_) return advance_implicitly(t, h, x, next, stages ? stages : scratch_stages_);
  const double* state = x;
  for (int i = 0; i < tableau_.stages; ++i) {
    const bool last = i + 1 == tableau_.stages;
    if (last && !next) break;
    // Stages that nobody keeps alternate between two arrays, which stay in cache.
    double* const following = last     ? next
                              : stages ? stages + (i + 1) * stride_
                                       : scratch_stages_ + i % 2 * stride_;
    const Sum sum = stage_sum(last ? tableau_.b : tableau_.a[i + 1], i + 1, h, x, following);
    if (i == 0 && slope_known) {
      sum.everywhere(size_);
    } else {
      set_time(t + tableau_.c[i] * h, t + h / 2);
      const double* const inputs[] = {time_, inside_, state, parameters_};
      rhs_(inputs, &slopes_[i], sum);
    }
    state = following;
  }
  return true;
}

void Stepper::estimate_error(double t, double h, const double* next, double* error) {
  const int stages = tableau_.stages;
  if (jacobian_) {
    // This pair's two solutions are so close that their difference understates the error.
    constexpr double kCaution = 10;
    stage_sum(tableau_.error, stages, kCaution * h, nullptr, error).everywhere(size_);
    return solve(error, false);  // This damps the stiff components as the step itself does.
  }
  set_time(t + h, t + h / 2);
  const double* const inputs[] = {time_, inside_, next, parameters_};
  rhs_(inputs, &slopes_[stages], stage_sum(tableau_.error, stages + 1, h, nullptr, error));
}

bool Stepper::reverse(double t, double h, const double* x, const double* stages, double* weights,
                      double* gradient) {
  if (is_classical_) return reverse_classically(t, h, x, stages, weights, gradient), true;
  const int last = jacobian_ ? 0 : tableau_.stages - 1;  // The last explicit stage.
  if (jacobian_ && !reverse_implicitly(t, h, stages, weights, gradient)) return false;
  weight_sum(last, h, weights, work_[last % 2]).everywhere(weight_size_);
  for (int i = last; i >= 0; --i) {
    set_time(t + tableau_.c[i] * h, t + h / 2);
    const double* const inputs[] = {time_, inside_, i ? stages + i * stride_ : x, parameters_,
                                    work_[i % 2]};
    double* const outputs[] = {slopes_[i], parameter_term_.data()};
    (*rhs_adjoint_)(inputs, outputs,
                    i ? weight_sum(i - 1, h, weights, work_[(i - 1) % 2])
                      : stage_sum(kOnes, tableau_.stages, 1, weights, weights));
    add_parameter_gradient(gradient);
  }
  return true;
}

void Stepper::observe(double t, const double* x, double* out) {
  if (!observe_) return copy_state(x, size_, out);
  set_time(t, t);
  const double* const inputs[] = {time_, inside_, x, parameters_};
  (*observe_)(inputs, &out);
}

void Stepper::observe_reverse(double t, const double* x, const double* output_weights,
                              double* weights, double* gradient) {
  if (std::all_of(output_weights, output_weights + output_size(), [](double w) { return w == 0; }))
    return;
  set_time(t, t);
  const double* const inputs[] = {time_, inside_, x, parameters_, output_weights};
  double* const outputs[] = {work_[0], parameter_term_.data()};
  (*observe_adjoint_)(inputs, outputs, Sum(weights).add(1, work_[0]).add(1, weights));
  add_parameter_gradient(gradient);
}

std::optional<Index> Stepper::first_not_finite(const double* x) const {
  if (is_finite(x, size_)) return std::nullopt;
  return std::find_if(x, x + size_, [](double value) { return !std::isfinite(value); }) - x;
}

}  // namespace berru
