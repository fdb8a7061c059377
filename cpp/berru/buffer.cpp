#include "berru/buffer.h"

#include <sys/mman.h>

#include <new>

namespace berru {

double* Buffer::reserve(Index count) {
  if (count <= capacity_) return memory_.get();
  constexpr Index kCacheLine = 64, kHugePage = 2 << 20;
  const Index needed = count * Index{sizeof(double)};
  const Index alignment = needed < kHugePage ? kCacheLine : kHugePage;
  const Index bytes = ceil_div(needed, alignment) * alignment;

  memory_.reset();
  capacity_ = 0;
  memory_.reset(static_cast<double*>(std::aligned_alloc(alignment, bytes)));
  if (!memory_) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  // Faulting in small pages costs as much as the arithmetic done on them.
  if (alignment == kHugePage) madvise(memory_.get(), bytes, MADV_HUGEPAGE);
#endif
  capacity_ = bytes / Index{sizeof(double)};
  return memory_.get();
}

}  // namespace berru
