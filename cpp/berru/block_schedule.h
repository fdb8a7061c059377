// Shares the blocks of a covariance among threads. Private to the core's sources.
#pragma once

#include "berru/blocks.h"
#include "berru/threads.h"

namespace berru {

// Blocks of this size keep all threads busy on their own. Smaller ones go to one thread each.
constexpr Index kLargeBlock = 384;

// Consecutive small blocks, enough of them to be worth a task.
struct Batch {
  const Block *first, *last;
  const Block* begin() const { return first; }
  const Block* end() const { return last; }
};

struct Schedule {
  std::vector<Block> blocks;
  std::vector<const Block*> large;
  std::vector<Batch> batches;

  explicit Schedule(const BlockLayout& layout) : blocks(list_blocks(layout)) {
    const Block* const end = &blocks.back();
    for (const Block* block = blocks.data(); block != end;) {
      if (block->size >= kLargeBlock) {
        large.push_back(block++);
        continue;
      }
      const Block* const first = block;
      while (block != end && block->size < kLargeBlock &&
             block->first_member - first->first_member < kLargeBlock) {
        ++block;
      }
      batches.push_back({first, block});
    }
  }

  const Block& totals() const { return blocks.back(); }

  template <class Visit>
  void each_block(const Visit& visit) const {
    for (const Block* block : large) visit(*block);
    parallel_for(batches.size(), 200.0 * totals().first_value, [&](Index i) {
      for (const Block& block : batches[i]) visit(block);
    });
  }
};

}  // namespace berru
