#include "berru/kernel_memory.h"

#include <algorithm>
#include <utility>

namespace berru {
namespace {

struct Kept {
  Buffer memory;
  Index capacity = 0;
};

constexpr int kMostKept = 16;
constexpr Index kMostKeptDoubles = (96 << 20) / sizeof(double);

// From the oldest to the newest.
thread_local Kept kept[kMostKept];
thread_local int kept_count = 0;
thread_local Index kept_doubles = 0;

Kept take(int position) {
  Kept taken = std::move(kept[position]);
  std::move(kept + position + 1, kept + kept_count--, kept + position);
  kept_doubles -= taken.capacity;
  return taken;
}

}  // namespace

Scratch::Scratch(Index count) : capacity_(count) {
  if (count == 0) return;
  for (int i = kept_count - 1; i >= 0; --i) {
    if (count <= kept[i].capacity && kept[i].capacity <= 2 * count) {
      Kept found = take(i);
      memory_ = std::move(found.memory), capacity_ = found.capacity;
      break;
    }
  }
  data_ = memory_.reserve(capacity_);
}

Scratch::~Scratch() {
  if (capacity_ == 0 || capacity_ > kMostKeptDoubles) return;
  while (kept_count == kMostKept || kept_doubles + capacity_ > kMostKeptDoubles) take(0);
  kept[kept_count++] = {std::move(memory_), capacity_};
  kept_doubles += capacity_;
}

}  // namespace berru
