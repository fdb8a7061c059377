// Passes over a state, shared among threads. A run makes thousands of them, each of microseconds.
#pragma once

#include "berru/threads.h"

namespace berru {

// What one element of a pass costs beside its arithmetic.
constexpr double kFlopsPerElement = 4 * kFlopsPerAccess;
constexpr Index kShareGrain = 128;

namespace detail {
void run_shares(Index size, const void* task, void (*call)(const void*, Index, Index));
}

// Calls task(first, count) on ranges that cover [0, size) and start at multiples of kShareGrain.
// A thread gets the same share each time, so its part of a state stays in its own cache.
template <class Task>
void in_shares(Index size, double flops, const Task& task) {
  if (flops < kFlopsWorthThreads) return task(0, size);
  detail::run_shares(size, &task, [](const void* erased, Index first, Index count) {
    (*static_cast<const Task*>(erased))(first, count);
  });
}

}  // namespace berru
