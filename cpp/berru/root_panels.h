// A block root cut into groups of adjacent columns, each holding only its rows that are not zero.
#pragma once

#include <vector>

#include "berru/blocks.h"
#include "berru/packed.h"

namespace berru {

struct RootPanel {
  // steps[s][r] = packed_step(the variable of row r, s), so steps[0] lists the rows, ascending.
  std::array<std::vector<Index>, kMaxOrder> steps;
  std::vector<double> values;  // (rows, width), padded with zero columns.
  Index extent = 0;            // This panel and all before it involve only variables below this.

  Index rows() const { return steps[0].size(); }
};

std::vector<RootPanel> cut_into_panels(const BlockLayout& layout, Span<const double> roots,
                                       Index width, int order);

}  // namespace berru
