#include "berru/kernel.h"

namespace berru {
namespace {

template <class T>
void require_rows(const std::vector<Strided<T>>& arrays, const std::vector<Index>& sizes,
                  Index lanes) {
  require(arrays.size() == sizes.size(), "a kernel needs one array for each input and output");
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    require(arrays[i].cols == sizes[i] * lanes, "a row must hold one array of the kernel");
    require(arrays[i].has_contiguous_rows(), "a kernel's arrays must be contiguous");
  }
}

template <class T>
void point_at_run(const std::vector<Strided<T>>& arrays, Index run, std::vector<T*>& rows) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    rows[i] = arrays[i].row(arrays[i].rows == 1 ? 0 : run);
  }
}

}  // namespace

void evaluate(const Kernel& kernel, const std::vector<ConstMatrix>& inputs,
              const std::vector<Matrix>& outputs) {
  require_rows(inputs, kernel.input_sizes, kernel.lanes);
  require_rows(outputs, kernel.output_sizes, kernel.lanes);
  if (outputs.empty()) return;
  const Index runs = outputs[0].rows;
  for (const auto& a : inputs) require(a.rows == runs || a.rows == 1, "inputs need 1 or all runs");
  for (const auto& a : outputs) require(a.rows == runs, "outputs need a row for each run");

  // A task is long enough to hide the cost of its scratch memory, which its runs share.
  const double run_flops = kernel.flops + 1;
  const Index grain = std::max<Index>(1 + kFlopsWorthThreads / 4 / run_flops,
                                      std::min<Index>(16, runs / (4 * thread_count())));
  const auto run_range = [&](Index first, Index count) {
    Evaluator evaluator(kernel);
    std::vector<const double*> from(inputs.size());
    std::vector<double*> to(outputs.size());
    for (Index run = first; run < first + count; ++run) {
      point_at_run(inputs, run, from);
      point_at_run(outputs, run, to);
      evaluator(from.data(), to.data());
    }
  };
  // With few runs the threads share each large pass instead.
  if (runs < thread_count() || runs == 1) return run_range(0, runs);
  parallel_ranges(runs, grain, runs * run_flops, run_range);
}

}  // namespace berru
