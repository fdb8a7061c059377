#include "berru/root_panels.h"

#include <algorithm>

#include "berru/threads.h"

namespace berru {

std::vector<RootPanel> cut_into_panels(const BlockLayout& layout, Span<const double> roots,
                                       Index width, int order) {
  const std::vector<Block> blocks = list_blocks(layout);
  const Index columns = blocks.back().first_column;
  std::vector<RootPanel> panels(ceil_div(columns, width));

  parallel_ranges(columns, width, kFlopsPerAccess * roots.size, [&](Index first, Index count) {
    struct Piece {
      Index variable, column, length;
      const double* values;
    };
    std::vector<Piece> pieces;
    auto block = std::partition_point(blocks.begin(), blocks.end() - 1, [&](const Block& b) {
      return b.first_column + b.rank <= first;
    });
    for (; block->first_column < first + count; ++block) {
      const Index begin = std::max(first, block->first_column);
      const Index length = std::min(first + count, block->first_column + block->rank) - begin;
      for (Index i = 0; i < block->size; ++i) {
        const double* values = block->root(roots).row(i) + (begin - block->first_column);
        if (std::any_of(values, values + length, [](double x) { return x != 0; })) {
          pieces.push_back({block->members(layout)[i], begin - first, length, values});
        }
      }
    }
    const auto ascending = [](const Piece& a, const Piece& b) { return a.variable < b.variable; };
    if (!std::is_sorted(pieces.begin(), pieces.end(), ascending)) {
      std::sort(pieces.begin(), pieces.end(), ascending);
    }

    RootPanel& panel = panels[first / width];
    panel.values.resize(pieces.size() * width);
    for (int s = 0; s < order; ++s) panel.steps[s].resize(pieces.size());
    for (Index r = 0; r < panel.rows(); ++r) {
      const Piece& piece = pieces[r];
      std::copy_n(piece.values, piece.length, &panel.values[r * width + piece.column]);
      for (int s = 0; s < order; ++s) panel.steps[s][r] = packed_step(piece.variable, s);
    }
  });

  Index extent = 1;
  for (RootPanel& panel : panels) {
    if (panel.rows() > 0) extent = std::max(extent, panel.steps[0].back() + 1);
    panel.extent = extent;
  }
  return panels;
}

}  // namespace berru
