// Eigen's vector registers for the instruction set being compiled. Private to the core's sources.
#pragma once

// GCC warns about its own intrinsics inlined into Eigen, and about packets as template arguments.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wignored-attributes"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <Eigen/Core>

namespace berru {
using Packet = Eigen::internal::packet_traits<double>::type;
constexpr int kLanes = Eigen::internal::packet_traits<double>::size;
using PacketSquare = Eigen::internal::PacketBlock<Packet, kLanes>;
}  // namespace berru
#pragma GCC diagnostic pop

#include "berru/views.h"

namespace berru {

EIGEN_ALWAYS_INLINE Packet broadcast(double x) { return Eigen::internal::pset1<Packet>(x); }
EIGEN_ALWAYS_INLINE Packet load(const double* from) {
  return Eigen::internal::ploadu<Packet>(from);
}
EIGEN_ALWAYS_INLINE void store(double* to, Packet x) { Eigen::internal::pstoreu(to, x); }
EIGEN_ALWAYS_INLINE Packet multiply_add(Packet a, Packet b, Packet c) {
  return Eigen::internal::pmadd(a, b, c);
}

using Vector = Eigen::Map<Eigen::VectorXd>;
using ConstVector = Eigen::Map<const Eigen::VectorXd>;

// A sum of outer products held in registers: kRows scalars by kVectors packets.
template <int kRows, int kVectors>
struct RegisterTile {
  static constexpr int kWidth = kVectors * kLanes;
  Packet sum[kRows][kVectors];

  EIGEN_ALWAYS_INLINE RegisterTile() {
    each([&](int i, int v) { sum[i][v] = broadcast(0.0); });
  }

  // Row i gains scalar(i) * vector[0 : kWidth].
  template <class Scalar>
  EIGEN_ALWAYS_INLINE void add(const Scalar& scalar, const double* vector) {
    Packet loaded[kVectors];
    for (int v = 0; v < kVectors; ++v) loaded[v] = load(vector + v * kLanes);
    each([&](int i, int v) {
      sum[i][v] = multiply_add(broadcast(scalar(i)), loaded[v], sum[i][v]);
    });
  }

  EIGEN_ALWAYS_INLINE void write(double* out, Index row_stride) const {
    each([&](int i, int v) { store(out + i * row_stride + v * kLanes, sum[i][v]); });
  }

  // Unrolled in full, or the compiler keeps the sums in memory.
  template <class Visit>
  EIGEN_ALWAYS_INLINE static void each(const Visit& visit) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) visit(i, v);
    }
  }
};

// The largest tile that fits the register file: 32 registers with AVX-512 and Neon, else 16.
#ifdef EIGEN_VECTORIZE_NEON
constexpr int kTileRows = 6;
#else
constexpr int kTileRows = kLanes >= 4 ? kLanes : 3;
#endif
constexpr int kTileVectors = 3;
constexpr int kTileWidth = kTileVectors * kLanes;

}  // namespace berru
