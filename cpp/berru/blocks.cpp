#include "berru/blocks.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

#include "berru/buffer.h"
#include "berru/cholesky.h"
#include "berru/product.h"
#include "berru/threads.h"

namespace berru {
namespace {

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

bool symmetrise(Matrix a, double tolerance) {
  std::vector<double> deviation(a.rows);
  for (Index i = 0; i < a.rows; ++i) {
    if (!(a(i, i) >= 0)) return false;
    deviation[i] = std::sqrt(a(i, i));
  }
  std::atomic<bool> symmetric{true};
  parallel_ranges(a.rows, 16, kFlopsPerAccess * a.rows * a.rows, [&](Index first, Index count) {
    for (Index i = first + 1; i < a.rows; ++i) {
      for (Index j = first; j < std::min(i, first + count); ++j) {
        const double gap = a(j, i) - a(i, j);
        if (std::abs(gap) > tolerance * deviation[i] * deviation[j]) {
          symmetric = false;
        } else if (gap != 0) {
          a(j, i) = a(i, j) += gap / 2;
        }
      }
    }
  });
  return symmetric;
}

// Below this size packing a block for a matrix product costs more than its arithmetic.
constexpr Index kTinyBlock = 6;

// `variables` (k, n) and `latent` (k, r) are the two sides of the root, in either direction.
void block_times_root(const Block& block, Span<const Index> members, ConstMatrix root,
                      ConstMatrix variables, Matrix latent) {
  const Matrix out = latent.col_range(block.first_column, block.rank);
  if (members[block.size - 1] - members[0] == block.size - 1) {
    return multiply(variables.col_range(members[0], block.size), root, out);
  }
  Buffer memory;
  const Matrix gathered = memory.matrix(variables.rows, block.size);
  for (Index i = 0; i < variables.rows; ++i) {
    for (Index j = 0; j < block.size; ++j) gathered(i, j) = variables(i, members[j]);
  }
  multiply(gathered, root, out);
}

void block_root_times(const Block& block, Span<const Index> members, ConstMatrix root,
                      ConstMatrix latent, Matrix variables) {
  const ConstMatrix in = latent.col_range(block.first_column, block.rank);
  if (members[block.size - 1] - members[0] == block.size - 1) {
    return multiply(in, root.transposed(), variables.col_range(members[0], block.size));
  }
  Buffer memory;
  const Matrix gathered = memory.matrix(variables.rows, block.size);
  multiply(in, root.transposed(), gathered);
  for (Index i = 0; i < variables.rows; ++i) {
    for (Index j = 0; j < block.size; ++j) variables(i, members[j]) = gathered(i, j);
  }
}

// Maps `in` to `out` row by row: tiny(block, row of in, row of out) for the tiny blocks, and
// whole(block, rows of in, rows of out) for the others.
template <class Tiny, class Whole>
void map_rows(const Schedule& schedule, ConstMatrix in, Matrix out, const Tiny& tiny,
              const Whole& whole) {
  for (const Block* block : schedule.large) whole(*block, in, out);
  constexpr Index kRows = 192;
  const Index count = schedule.batches.size();
  const double flops = kFlopsPerAccess * in.rows * schedule.totals().first_value;
  parallel_for(ceil_div(in.rows, kRows) * count, flops, [&](Index task) {
    const Batch batch = schedule.batches[task % count];
    const Index first = task / count * kRows, rows = std::min(kRows, in.rows - first);
    bool any_tiny = false;
    for (const Block& block : batch) {
      if (block.size >= kTinyBlock) {
        whole(block, in.row_range(first, rows), out.row_range(first, rows));
      } else {
        any_tiny = true;
      }
    }
    for (Index i = first; any_tiny && i < first + rows; ++i) {
      for (const Block& block : batch) {
        if (block.size < kTinyBlock) tiny(block, in.row_range(i, 1), out.row_range(i, 1));
      }
    }
  });
}

}  // namespace

std::vector<Block> list_blocks(const BlockLayout& layout) {
  require(layout.starts.size == layout.ranks.size + 1, "one rank for each block");
  std::vector<Block> blocks(layout.starts.size);
  for (Index b = 0; b < layout.ranks.size; ++b) {
    Block& block = blocks[b];
    block.size = layout.starts[b + 1] - layout.starts[b];
    block.rank = layout.ranks[b];
    blocks[b + 1] = {b + 1,
                     0,
                     0,
                     block.first_member + block.size,
                     block.first_column + block.rank,
                     block.first_value + block.size * block.size};
  }
  return blocks;
}

void label_blocks(ConstMatrix matrix, Span<Index> labels) {
  require(matrix.rows == labels.size && matrix.cols == labels.size, "one label for each row");
  if (!matrix.has_contiguous_rows()) matrix = matrix.transposed();
  std::iota(labels.begin(), labels.end(), 0);
  const auto lowest = [&](Index i) {
    while (labels[i] != i) i = labels[i] = labels[labels[i]];
    return i;
  };
  Index blocks = labels.size;
  for (Index i = 0; i < labels.size && blocks > 1; ++i) {
    for (Index j = 0; j < labels.size; ++j) {
      if (matrix(i, j) == 0) continue;
      const Index a = lowest(i), b = lowest(j);
      labels[std::max(a, b)] = std::min(a, b);
      blocks -= a != b;
    }
  }
  for (Index i = 0; i < labels.size; ++i) labels[i] = lowest(i);
}

void factor_blocks(const BlockLayout& layout, double asymmetry, Span<double> matrices,
                   Span<double> roots, Span<Index> ranks, Span<Index> pivots,
                   Span<double> defects) {
  const Schedule schedule(layout);
  require(matrices.size == schedule.totals().first_value && roots.size == matrices.size,
          "the values must fill the layout");
  schedule.each_block([&](const Block& block) {
    const Matrix matrix = block.square(matrices), root = block.square(roots);
    RevealedRank found{0, HUGE_VAL};
    if (block.size == 1 && matrix(0, 0) >= 0) {
      root(0, 0) = std::sqrt(matrix(0, 0));
      pivots[block.first_member] = 0;
      found = {root(0, 0) > 0, 0.0};
    } else if (symmetrise(matrix, asymmetry)) {
      found = reveal_rank(matrix, root, {&pivots[block.first_member], block.size});
    }
    ranks[block.number] = found.rank;
    defects[block.number] = found.remainder;
  });
}

void invert_blocks(const BlockLayout& layout, Span<const double> roots, Span<const Index> pivots,
                   Span<double> inverse_roots, Span<double> inverses) {
  Schedule(layout).each_block([&](const Block& block) {
    const ConstMatrix root = block.root(roots);
    const Matrix inverse_root = block.square(inverse_roots), inverse = block.square(inverses);
    if (block.size == 1) {
      inverse_root(0, 0) = block.rank ? 1 / root(0, 0) : 0;
      inverse(0, 0) = inverse_root(0, 0) * inverse_root(0, 0);
      return;
    }
    // The two outputs serve as scratch until the triangle is inverted.
    const Index* const order = &pivots[block.first_member];
    const Index rank = block.rank;
    for (Index i = 0; i < rank; ++i) std::copy_n(root.row(order[i]), rank, inverse_root.row(i));
    invert_lower(inverse_root.block(0, 0, rank, rank), inverse.block(0, 0, rank, rank));
    std::fill_n(inverse_root.data, block.size * block.size, 0.0);
    for (Index i = 0; i < rank; ++i) std::copy_n(inverse.row(i), rank, inverse_root.row(order[i]));
    std::fill_n(inverse.data, block.size * block.size, 0.0);
    add_gram(1.0, inverse_root, inverse);
  });
}

void times_root(const BlockLayout& layout, Span<const double> roots, ConstMatrix rows, Matrix out) {
  const Schedule schedule(layout);
  require(rows.cols == layout.members.size && out.cols == schedule.totals().first_column &&
              out.rows == rows.rows,
          "the rows must match the root");
  const auto tiny = [&](const Block& block, ConstMatrix in, Matrix latent) {
    const ConstMatrix root = block.root(roots);
    const Span<const Index> members = block.members(layout);
    for (Index c = 0; c < block.rank; ++c) {
      double sum = in(0, members[0]) * root(0, c);
      for (Index j = 1; j < block.size; ++j) sum += in(0, members[j]) * root(j, c);
      latent(0, block.first_column + c) = sum;
    }
  };
  map_rows(schedule, rows, out, tiny, [&](const Block& block, ConstMatrix in, Matrix latent) {
    block_times_root(block, block.members(layout), block.root(roots), in, latent);
  });
}

void root_times(const BlockLayout& layout, Span<const double> roots, ConstMatrix rows, Matrix out) {
  const Schedule schedule(layout);
  require(out.cols == layout.members.size && rows.cols == schedule.totals().first_column &&
              out.rows == rows.rows,
          "the rows must match the root");
  const auto tiny = [&](const Block& block, ConstMatrix latent, Matrix variables) {
    const ConstMatrix root = block.root(roots);
    for (Index j = 0; j < block.size; ++j) {
      double sum = 0;
      for (Index c = 0; c < block.rank; ++c) sum += latent(0, block.first_column + c) * root(j, c);
      variables(0, block.members(layout)[j]) = sum;
    }
  };
  map_rows(schedule, rows, out, tiny,
           [&](const Block& block, ConstMatrix latent, Matrix variables) {
             block_root_times(block, block.members(layout), block.root(roots), latent, variables);
           });
}

}  // namespace berru
