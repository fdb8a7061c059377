// The only use of OpenMP in the core. Thread counts follow the affinity mask and OMP_NUM_THREADS.
#pragma once

#include "berru/views.h"

namespace berru {

// How many threads a parallel_for started here would use: 1 inside another.
int thread_count();

// This thread's position in the running parallel_for, or 0 outside one.
int thread_index();

// `poll` is called about ten times a second during long work, on the calling thread. It stops the
// work by throwing.
void set_interrupt_poll(void (*poll)());

// For long tasks to call now and then. It also ends a task once another one has failed.
void poll_for_interrupt();

namespace detail {
void run_tasks(Index count, double flops, const void* task, void (*call)(const void*, Index));
}

// Calls task(i) for each i in [0, count), handing them out in order. Jobs whose total `flops`
// would not pay for waking threads, and nested ones, run on the calling thread. The first
// exception cancels the remaining tasks and is rethrown.
template <class Task>
void parallel_for(Index count, double flops, const Task& task) {
  detail::run_tasks(count, flops, &task,
                    [](const void* erased, Index i) { (*static_cast<const Task*>(erased))(i); });
}

// Calls task(first, size) on consecutive ranges of at most `grain` that cover [0, count).
template <class Task>
void parallel_ranges(Index count, Index grain, double flops, const Task& task) {
  parallel_for(ceil_div(count, grain), flops, [&](Index i) {
    const Index first = i * grain;
    task(first, first + grain < count ? grain : count - first);
  });
}

constexpr double kFlopsWorthThreads = 1e6;

// What touching one double in memory costs, in flops: for sizing jobs that do little arithmetic.
constexpr double kFlopsPerAccess = 16;

}  // namespace berru
