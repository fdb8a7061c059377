// A panel is up to kTileWidth rows of a matrix, laid out column by column and padded with zeros,
// so that each column is a few packets. Private to the core's sources.
#pragma once

#include <algorithm>

#include "berru/simd.h"

namespace berru {

// `panel` holds source.cols * kTileWidth doubles.
inline void pack_panel(ConstMatrix source, double* panel) {
  if (source.rows < kTileWidth) std::fill_n(panel, source.cols * kTileWidth, 0.0);
  Index rows = 0, cols = 0;  // The corner that whole packets have covered.
  if (source.row_stride == 1) {
    rows = source.rows / kLanes * kLanes;
    cols = source.cols;
    for (Index k = 0; k < cols; ++k) {
      for (Index i = 0; i < rows; i += kLanes) {
        store(panel + k * kTileWidth + i, load(&source(i, k)));
        // Each column is on another page, where the processor's own prefetching does not follow.
        __builtin_prefetch(&source(i, k + 12));
      }
    }
  } else if (source.col_stride == 1) {
    rows = source.rows / kLanes * kLanes;
    cols = source.cols / kLanes * kLanes;
    for (Index i = 0; i < rows; i += kLanes) {
      for (Index k = 0; k < cols; k += kLanes) {
        PacketSquare square;
        for (int p = 0; p < kLanes; ++p) {
          square.packet[p] = load(source.row(i + p) + k);
          // Rows this short end before the processor notices that they are being read.
          __builtin_prefetch(source.row(i + p + kLanes) + k);
        }
        Eigen::internal::ptranspose(square);
        for (int p = 0; p < kLanes; ++p) store(panel + (k + p) * kTileWidth + i, square.packet[p]);
      }
    }
  }
  for (Index i = cols == source.cols ? rows : 0; i < source.rows; ++i) {
    for (Index k = i < rows ? cols : 0; k < source.cols; ++k) {
      panel[k * kTileWidth + i] = source(i, k);
    }
  }
}

}  // namespace berru
