#pragma once

#include <cstdlib>
#include <memory>

#include "berru/views.h"

namespace berru {

// Uninitialised scratch memory, aligned for vector loads.
class Buffer {
 public:
  // At least `count` doubles. Growing discards the contents.
  double* reserve(Index count);
  Matrix matrix(Index rows, Index cols) { return row_major(reserve(rows * cols), rows, cols); }

 private:
  struct Free {
    void operator()(double* memory) const { std::free(memory); }
  };
  std::unique_ptr<double, Free> memory_;
  Index capacity_ = 0;
};

}  // namespace berru
