// Non-owning views of arrays. The core's whole interface is written in these, so that no Eigen
// type crosses between code built for different instruction sets.
#pragma once

#include <cstdint>
#include <stdexcept>

namespace berru {

using Index = std::int64_t;

template <class T>
struct Span {
  T* data = nullptr;
  Index size = 0;

  T& operator[](Index i) const { return data[i]; }
  T* begin() const { return data; }
  T* end() const { return data + size; }
};

// Strides count elements, and may be anything: C order, Fortran order or a slice.
template <class T>
struct Strided {
  T* data = nullptr;
  Index rows = 0, cols = 0;
  Index row_stride = 0, col_stride = 1;

  T& operator()(Index i, Index j) const { return data[i * row_stride + j * col_stride]; }
  T* row(Index i) const { return data + i * row_stride; }
  bool has_contiguous_rows() const { return col_stride == 1 || cols <= 1; }

  Strided transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  Strided block(Index i, Index j, Index height, Index width) const {
    return {data + i * row_stride + j * col_stride, height, width, row_stride, col_stride};
  }
  Strided row_range(Index first, Index count) const { return block(first, 0, count, cols); }
  Strided col_range(Index first, Index count) const { return block(0, first, rows, count); }
  operator Strided<const T>() const { return {data, rows, cols, row_stride, col_stride}; }
};

using Matrix = Strided<double>;
using ConstMatrix = Strided<const double>;

template <class T>
Strided<T> row_major(T* data, Index rows, Index cols) {
  return {data, rows, cols, cols, 1};
}

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

// Guards the core's preconditions. Callers validate users' input first, with better messages.
inline void require(bool condition, const char* rule) {
  if (!condition) throw std::logic_error(rule);
}

}  // namespace berru
