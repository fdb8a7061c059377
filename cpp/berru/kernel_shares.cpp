#include "berru/kernel_shares.h"

#include <algorithm>
#include <atomic>
#include <chrono>

namespace berru {
namespace {

using Clock = std::chrono::steady_clock;

// On a busy machine a pass can wait a whole time slice for a thread that is not running, which
// makes a run a hundred times slower. So a long wait is followed by a longer spell on one thread.
constexpr std::chrono::milliseconds kLongWait{1}, kLongestSpell{500};
constexpr int kSpellPerWait = 16;
thread_local Clock::time_point alone_until;

constexpr Index kMostShares = 64;  // The bits of `claimed`.

}  // namespace

void detail::run_shares(Index size, const void* task, void (*call)(const void*, Index, Index)) {
  const Index grains = ceil_div(size, kShareGrain);
  const Index shares = std::min<Index>({thread_count(), grains, kMostShares});
  const auto start = Clock::now();
  if (shares <= 1 || start < alone_until) {
    poll_for_interrupt();
    return call(task, 0, size);
  }

  std::atomic<std::uint64_t> claimed{0};
  Clock::duration one_share{};
  parallel_for(shares, kFlopsWorthThreads, [&](Index) {
    // A thread that has finished takes the share of one that is late.
    Index share = thread_index() % shares;
    while (claimed.fetch_or(std::uint64_t{1} << share) >> share & 1) share = (share + 1) % shares;
    const Index first = grains * share / shares * kShareGrain;
    const auto begun = Clock::now();
    call(task, first, std::min(size, grains * (share + 1) / shares * kShareGrain) - first);
    if (share == 0) one_share = Clock::now() - begun;
  });
  const auto end = Clock::now();
  if (const auto lost = end - start - shares * one_share; lost > kLongWait) {
    alone_until = end + std::min<Clock::duration>(kSpellPerWait * lost, kLongestSpell);
  }
}

}  // namespace berru
