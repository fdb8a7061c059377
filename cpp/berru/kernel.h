// A traced function, compiled to machine code at run time.
#pragma once

#include <algorithm>
#include <vector>

#include "berru/buffer.h"
#include "berru/threads.h"

namespace berru {

// Every array is (size, lanes) in C order: each lane is an independent evaluation. Outputs do not
// overlap inputs. A kernel holds no state, so threads may share one, each with its own scratch.
struct Kernel {
  // Computes elements [begin, end) of one pass, or with kAllPasses the whole of each in turn.
  using Code = void (*)(const double* const* inputs, double* const* outputs,
                        const void* const* data, double* scratch, Index pass, Index begin,
                        Index end);
  static constexpr Index kAllPasses = -1;

  Code code = nullptr;
  const void* const* data = nullptr;  // Constants and index tables, which the caller keeps alive.
  Index lanes = 1;
  Index scratch_size = 0;  // In doubles.
  double flops = 0;        // A rough cost of one call.
  std::vector<Index> input_sizes, output_sizes;

  // A pass may read all that earlier ones wrote. Any ranges of its elements are independent, so a
  // reduction or a solve has size 1. The last pass writes exactly the elements of output 0, so a
  // caller can use each range of them while it is in cache.
  std::vector<Index> pass_sizes;
};

// Runs a kernel, sharing large passes among the threads.
class Evaluator {
 public:
  explicit Evaluator(const Kernel& kernel);

  // Calls finish(first, count) on ranges of doubles that cover output 0, as each is written.
  // Large kernels do so from several threads at once.
  template <class Finish>
  void operator()(const double* const* inputs, double* const* outputs, const Finish& finish);

  void operator()(const double* const* inputs, double* const* outputs) {
    (*this)(inputs, outputs, [](Index, Index) {});
  }

 private:
  // A range's operands fit in the first-level cache, and a task is worth handing to a thread.
  static constexpr Index kRange = 512, kTask = 16 * kRange;

  const Kernel& kernel_;
  Buffer memory_;
  double* scratch_;
};

inline Evaluator::Evaluator(const Kernel& kernel)
    : kernel_(kernel), scratch_(memory_.reserve(kernel.scratch_size)) {}

template <class Finish>
void Evaluator::operator()(const double* const* inputs, double* const* outputs,
                           const Finish& finish) {
  const Kernel& k = kernel_;
  const Index passes = k.pass_sizes.size(), lanes = k.lanes;
  if (k.output_sizes[0] * lanes <= 2 * kRange && k.flops < kFlopsWorthThreads) {
    k.code(inputs, outputs, k.data, scratch_, Kernel::kAllPasses, 0, 0);
    return finish(0, k.output_sizes[0] * lanes);
  }
  for (Index pass = 0; pass < passes; ++pass) {
    const Index size = k.pass_sizes[pass];
    const double flops = 4 * kFlopsPerAccess * size * lanes + k.flops / passes;
    parallel_ranges(size, kTask / lanes, flops, [&](Index first, Index count) {
      const Index end = first + count, step = pass + 1 < passes ? count : kRange / lanes;
      for (Index begin = first; begin < end; begin += step) {
        const Index stop = std::min(end, begin + step);
        k.code(inputs, outputs, k.data, scratch_, pass, begin, stop);
        if (pass + 1 == passes) finish(begin * lanes, (stop - begin) * lanes);
      }
    });
  }
}

// Runs a kernel once for each row of its outputs. A row is one array, and an input with a single
// row serves every run.
void evaluate(const Kernel& kernel, const std::vector<ConstMatrix>& inputs,
              const std::vector<Matrix>& outputs);

}  // namespace berru
