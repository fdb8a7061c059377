// The classical method of order 4, which most long runs use. Large ones are limited by memory
// traffic, so no slope is stored: each is a multiple of the next stage's distance from the start.
#include "berru/simd.h"
#include "berru/stepper.h"

namespace berru {
namespace {

// One step from x to `next`, which may be x itself or null. evaluate(i, y, use) must call
// use(first, count, slopes) on ranges that cover the slope of stage i at y.
template <class Evaluate>
void classical_step(double h, const double* x, double* const (&stages)[3], double* next,
                    const Evaluate& evaluate) {
  const auto leap = [x](double length, double* to) {
    return [x, length, to](Index first, Index count, const double* slopes) {
      const Packet scale = broadcast(length);
      const double* const from = x + first;
      double* const out = to + first;
      for (Index i = 0; i < count; i += kLanes) {
        store(out + i, multiply_add(scale, load(slopes + i), load(from + i)));
      }
    };
  };
  double *const a = stages[0], *const b = stages[1], *const c = stages[2];
  evaluate(0, x, leap(h / 2, a));
  evaluate(1, a, leap(h / 2, b));
  evaluate(2, b, leap(h, c));
  if (!next) return;
  evaluate(3, c, [=](Index first, Index count, const double* slopes) {
    using Eigen::internal::padd, Eigen::internal::pmul, Eigen::internal::psub;
    const Packet two = broadcast(2), third = broadcast(1.0 / 3), scale = broadcast(h / 6);
    const double *const x0 = x + first, *const x1 = a + first, *const x2 = b + first,
                        *const x3 = c + first;
    double* const out = next + first;
    for (Index i = 0; i < count; i += kLanes) {
      const Packet start = load(x0 + i);
      const Packet outer = padd(psub(load(x1 + i), start), psub(load(x3 + i), start));
      const Packet earlier = pmul(third, multiply_add(two, psub(load(x2 + i), start), outer));
      store(out + i, padd(start, multiply_add(scale, load(slopes + i), earlier)));
    }
  });
}

constexpr double kNodes[] = {0, 0.5, 0.5, 1}, kWeights[] = {1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6};

}  // namespace

void Stepper::advance_classically(double t, double h, const double* x, double* next,
                                  double* stages) {
  double* const first = (stages ? stages : scratch_stages_) + stride_;
  const auto evaluate = [&](int i, const double* y, const auto& use) {
    if (i != 2) set_time(t + kNodes[i] * h, t + h / 2);
    const double* const inputs[] = {time_, inside_, y, parameters_};
    rhs_.stream(inputs, slopes_[0], nullptr, use);
  };
  classical_step(h, x, {first, first + stride_, first + 2 * stride_}, next, evaluate);
}

// The method's adjoint is the same method on w' = J' w, meeting the stages from last to first.
void Stepper::reverse_classically(double t, double h, const double* x, const double* stages,
                                  double* weights, double* gradient) {
  const auto evaluate = [&](int i, const double* w, const auto& use) {
    const int stage = 3 - i;
    if (i != 2) set_time(t + kNodes[stage] * h, t + h / 2);
    const double* const y = stage ? stages + stage * stride_ : x;
    const double* const inputs[] = {time_, inside_, y, parameters_, w};
    rhs_adjoint_->stream(inputs, slopes_[0], parameter_term_.data(), use);
    add_parameter_gradient(gradient, h * kWeights[stage]);
  };
  classical_step(h, weights, work_, weights, evaluate);
}

}  // namespace berru
