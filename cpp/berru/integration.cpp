#include "berru/integration.h"

#include <cmath>

#include "berru/stepper.h"

namespace berru {
namespace {

// Looking for a blow-up costs a pass over the state, so a run repeats itself to place one exactly.
constexpr Index kStepsBetweenChecks = 16;

// One run along a mesh.
class Run {
 public:
  Run(const Dynamics& dynamics, const Mesh& mesh, const double* start, const double* parameters,
      double* outputs)
      : stepper_(dynamics, parameters),
        mesh_(mesh),
        start_(start),
        outputs_(outputs),
        steps_(mesh.times.size - 1),
        stride_(stepper_.stride()),
        spare_(stepper_.arrays(spare_memory_, 4)) {}

  void forward(Index steps_between_checks = kStepsBetweenChecks) {
    double *x = spare_, *next = spare_ + stride_;
    std::copy_n(start_, stepper_.size(), x);
    for (Index k = 0, j = 0;; ++k, std::swap(x, next)) {
      if (k % steps_between_checks == 0 || k == steps_) check(k, x, steps_between_checks == 1);
      for (; j < mesh_.output_steps.size && mesh_.output_steps[j] == k; ++j) observe(j, x, nullptr);
      if (k == steps_) return;
      advance(mesh_.times[k], mesh_.times[k + 1], x, next, nullptr);
    }
  }

  void adjoint(const double* output_weights, Index slots, double* state_gradient,
               double* gradient) {
    output_weights_ = output_weights;
    gradient_ = gradient;
    remaining_outputs_ = mesh_.output_steps.size;
    Buffer weight_memory, tape_memory;
    weights_ = stepper_.arrays(weight_memory, 1);
    std::fill_n(weights_, stepper_.size(), 0.0);

    // Beyond what the cache holds, recomputing each step once is as fast as storing it.
    const Index cached = (16 << 20) / (8 * stride_);
    const Index twice = std::sqrt(2.0 * slots_per_step() * steps_) + 3 * slots_per_step();
    slots = std::min({slots, std::max(cached, twice), 1 + steps_ * slots_per_step()});
    double* const tape = stepper_.arrays(tape_memory, slots);
    std::copy_n(start_, stepper_.size(), tape);
    reverse(0, steps_, tape, slots - 1);
    std::copy_n(weights_, stepper_.size(), state_gradient);
  }

 private:
  // A step's record on the tape is its stages, of which the first is its start.
  Index slots_per_step() const { return stepper_.tableau().stages; }

  void advance(double from, double to, const double* x, double* next, double* stages) {
    if (!stepper_.advance(from, to - from, x, next, stages)) {
      throw StepFailure{StepFailure::kNoConvergence, from, stepper_.least_converged()};
    }
  }

  void retreat(double from, double to, const double* x, const double* stages, double* weights) {
    if (!stepper_.reverse(from, to - from, x, stages, weights, gradient_)) {
      throw StepFailure{StepFailure::kNoConvergence, from, stepper_.least_converged()};
    }
  }

  void check(Index k, const double* x, bool is_first_sign) {
    poll_for_interrupt();
    if (const auto element = stepper_.first_not_finite(x)) {
      if (!is_first_sign) forward(1);
      throw StepFailure{StepFailure::kNotFinite, mesh_.times[k], *element};
    }
  }

  // Takes output j, and returns the state at its time.
  const double* observe(Index j, const double* x, double* stages) {
    const double from = mesh_.times[mesh_.output_steps[j]], time = mesh_.output_times[j];
    if (time > from) {
      advance(from, time, x, spare_ + 2 * stride_, stages);
      x = spare_ + 2 * stride_;
    }
    stepper_.observe(time, x, outputs_ + j * stepper_.output_size());
    return x;
  }

  void reverse_outputs(Index k, const double* x) {
    while (remaining_outputs_ > 0 && mesh_.output_steps[remaining_outputs_ - 1] == k) {
      const Index j = --remaining_outputs_;
      const double* const given = output_weights_ + j * stepper_.output_size();
      const double* const state = observe(j, x, stepper_.scratch_stages());
      if (state == x) {
        stepper_.observe_reverse(mesh_.output_times[j], x, given, weights_, gradient_);
        continue;
      }
      double* const aside = spare_ + 3 * stride_;
      std::fill_n(aside, stepper_.size(), 0.0);
      stepper_.observe_reverse(mesh_.output_times[j], state, given, aside, gradient_);
      retreat(mesh_.times[k], mesh_.output_times[j], x, stepper_.scratch_stages(), aside);
      for (Index i = 0; i < stepper_.size(); ++i) weights_[i] += aside[i];
    }
  }

  // Reverses steps [first, last), from their start at `x`, which has `free` slots after it.
  void reverse(Index first, Index last, double* x, Index free) {
    while ((last - first) * slots_per_step() > free) {
      const Index middle = first + steps_to_checkpoint(last - first, free);
      const double* state = x;
      for (Index k = first; k < middle; ++k) {
        double* const next = k + 1 == middle ? x + stride_ : spare_ + k % 2 * stride_;
        advance(mesh_.times[k], mesh_.times[k + 1], state, next, nullptr);
        state = next;
        if (k % kStepsBetweenChecks == 0) poll_for_interrupt();
      }
      reverse(middle, last, x + stride_, free - 1);
      last = middle;
    }

    const auto record = [&](Index k) { return x + (k - first) * slots_per_step() * stride_; };
    for (Index k = first; k < last; ++k) {
      advance(mesh_.times[k], mesh_.times[k + 1], record(k), record(k + 1), record(k));
    }
    if (last == steps_) {
      check(last, record(last), false);
      reverse_outputs(last, record(last));
    }
    for (Index k = last - 1; k >= first; --k) {
      retreat(mesh_.times[k], mesh_.times[k + 1], record(k), record(k), weights_);
      reverse_outputs(k, record(k));
      if (k % kStepsBetweenChecks == 0) poll_for_interrupt();
    }
  }

  // Binomial checkpointing: if each step may be computed r times, then `free` slots reverse about
  // C(free - s + r, r) / s steps, for s slots in a record. The steps before the checkpoint have
  // been computed once already.
  Index steps_to_checkpoint(Index steps, Index free) const {
    const Index s = slots_per_step();
    if (free - 1 == s) return steps - 1;
    double earlier = free / s, reach = free - s + 1;
    for (int r = 2; (reach *= (free - s + r) / static_cast<double>(r)) < steps * s; ++r) {
      earlier = std::max(earlier, reach / s);
    }
    return std::clamp<Index>(earlier, 1, steps - (free - 1) / s);
  }

  Stepper stepper_;
  const Mesh& mesh_;
  const double* const start_;
  double* const outputs_;
  const Index steps_, stride_;
  Buffer spare_memory_;
  double* const spare_;

  const double* output_weights_ = nullptr;
  double *weights_ = nullptr, *gradient_ = nullptr;
  Index remaining_outputs_ = 0;
};

const double* row_for(ConstMatrix rows, Index run) { return rows.row(rows.rows == 1 ? 0 : run); }

void require_shapes(const Dynamics& dynamics, const Mesh& mesh, ConstMatrix states,
                    ConstMatrix parameters, Matrix outputs) {
  const Kernel& rhs = *dynamics.rhs;
  const auto fits = [&](ConstMatrix rows, Index size) {
    return rows.cols == size * rhs.lanes && rows.has_contiguous_rows() &&
           (rows.rows == 1 || rows.rows == outputs.rows);
  };
  require(fits(states, rhs.input_sizes[2]) && fits(parameters, rhs.input_sizes[3]) &&
              fits(outputs, mesh.output_times.size * dynamics.observe->output_sizes[0]) &&
              mesh.times.size > 0 && mesh.output_steps.size == mesh.output_times.size,
          "the arrays of an integration must match its kernels");
}

// The cost by which to share runs among threads. A few large ones share each step instead.
double flops_of_runs(const Dynamics& dynamics, const Mesh& mesh, ConstMatrix states, Index runs) {
  if (runs < thread_count() && states.cols > 1 << 14) return 0;
  return 4.0 * runs * mesh.times.size * (dynamics.rhs->flops + kFlopsPerAccess * states.cols);
}

}  // namespace

void integrate(const Dynamics& dynamics, const Mesh& mesh, ConstMatrix states,
               ConstMatrix parameters, Matrix outputs) {
  require_shapes(dynamics, mesh, states, parameters, outputs);
  parallel_for(outputs.rows, flops_of_runs(dynamics, mesh, states, outputs.rows), [&](Index i) {
    Run(dynamics, mesh, row_for(states, i), row_for(parameters, i), outputs.row(i)).forward();
  });
}

Index least_adjoint_memory(const Dynamics& dynamics) {
  constexpr Index kFewestCheckpoints = 8;
  const Index bytes = 64 * ceil_div(dynamics.rhs->output_sizes[0] * dynamics.rhs->lanes, 8);
  return bytes * (tableau_named(dynamics.method).stages + 2 + kFewestCheckpoints);
}

void integrate_adjoint(const Dynamics& dynamics, const Mesh& mesh, ConstMatrix states,
                       ConstMatrix parameters, ConstMatrix weights, Index memory, Matrix outputs,
                       Matrix state_gradients, Matrix parameter_gradients) {
  require_shapes(dynamics, mesh, states, parameters, outputs);
  require_shapes(dynamics, mesh, state_gradients, parameter_gradients, outputs);
  require(weights.cols == outputs.cols && weights.has_contiguous_rows() &&
              memory >= least_adjoint_memory(dynamics),
          "an adjoint needs a weight for each output, and memory for its checkpoints");
  Index at_once = std::min<Index>(outputs.rows, thread_count());
  double flops = 3 * flops_of_runs(dynamics, mesh, states, outputs.rows);
  if (flops == 0 || memory < at_once * least_adjoint_memory(dynamics)) at_once = 1, flops = 0;
  const Index slots = memory / at_once / (64 * ceil_div(states.cols, 8));

  parallel_for(outputs.rows, flops, [&](Index i) {
    std::fill_n(parameter_gradients.row(i), parameter_gradients.cols, 0.0);
    Run(dynamics, mesh, row_for(states, i), row_for(parameters, i), outputs.row(i))
        .adjoint(row_for(weights, i), slots, state_gradients.row(i), parameter_gradients.row(i));
  });
}

}  // namespace berru
