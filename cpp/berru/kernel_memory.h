// Working memory that outlives a call, so that the next one need not fault its pages in again.
#pragma once

#include "berru/buffer.h"

namespace berru {

// Uninitialised and aligned. Each thread keeps a bounded amount of what it has given back.
class Scratch {
 public:
  explicit Scratch(Index count);
  Scratch(const Scratch&) = delete;
  ~Scratch();

  double* data() const { return data_; }

 private:
  Buffer memory_;
  Index capacity_ = 0;
  double* data_ = nullptr;
};

}  // namespace berru
