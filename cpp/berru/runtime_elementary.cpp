// Elementary functions on 8 doubles. Each is a vector formula that holds on a stated range; the C
// library takes over outside it, so that limits, infinities and NaN are those of NumPy.
#include <cmath>
#include <limits>

#include "berru/runtime.h"
#include "berru/simd.h"

namespace berru {
namespace {

constexpr int kWidth = 8;
using Values = Eigen::Array<double, kWidth, 1>;
using Scalar = double(double);
using Formula = Values(const Values&);

constexpr double kAny = std::numeric_limits<double>::max();
constexpr double kExpRange = 700, kSquareRange = 1e150, kAngleRange = 1e7;

// Kahan's formulas, which cancel the rounding error of u. Their 0 / 0 is left to the C library.
EIGEN_ALWAYS_INLINE Values expm1_of(const Values& x) {
  const Values u = x.exp();
  return (u - 1) * (x / u.log());
}

EIGEN_ALWAYS_INLINE Values log1p_of(const Values& x) {
  const Values u = 1 + x;
  return u.log() * (x / (u - 1));
}

// The nearest multiple of `unit`, a power of two far above the last bit of x.
EIGEN_ALWAYS_INLINE Values rounded(const Values& x, double unit) {
  const double shift = 0x1.8p52 * unit;
  return (x + shift) - shift;
}

// 1 / first! + z / (first + 2)! + z^2 / (first + 4)! + ..., to 8 terms.
template <int kFirst, int kTerms = 8>
EIGEN_ALWAYS_INLINE Values alternate_terms(const Values& z) {
  double factorial = 1;
  for (int k = 2; k <= kFirst; ++k) factorial *= k;
  if constexpr (kTerms == 1) {
    return Values::Constant(1 / factorial);
  } else {
    return 1 / factorial + z * alternate_terms<kFirst + 2, kTerms - 1>(z);
  }
}

// Whole quarter turns and a remainder. Eigen's own sine loses its relative accuracy near a zero.
class Angle {
 public:
  explicit Angle(const Values& x) {
    const Values quarters = rounded(x * M_2_PI, 1);
    // Pi / 2 in parts that are short enough for their multiples to be exact.
    const Values rest = x - quarters * 0x1.921fb54p+0 - quarters * 0x1.10b4612p-30 +
                        quarters * 0x1.676733bp-60 - quarters * 0x1.701b839a25205p-92;
    const Values z = -rest.square(), turn = quarters - rounded(quarters, 4);
    sin_rest_ = rest + rest * z * alternate_terms<3>(z);
    cos_rest_ = 1 + z * alternate_terms<2>(z);
    sin_turn_ = turn * (2 - turn.abs());
    cos_turn_ = 1 - turn.abs();
  }

  Values sin() const { return sin_rest_ * cos_turn_ + cos_rest_ * sin_turn_; }
  Values cos() const { return cos_rest_ * cos_turn_ - sin_rest_ * sin_turn_; }

 private:
  Values sin_rest_, cos_rest_, sin_turn_, cos_turn_;
};

Values exp_of(const Values& x) { return x.exp(); }
Values log_of(const Values& x) { return x.log(); }
Values cbrt_of(const Values& x) { return x.cbrt(); }
Values sin_of(const Values& x) { return Angle(x).sin(); }
Values cos_of(const Values& x) { return Angle(x).cos(); }
Values tan_of(const Values& x) { return sin_of(x) / cos_of(x); }
Values tanh_of(const Values& x) { return x.tanh(); }
Values atan_of(const Values& x) { return x.atan(); }
Values asin_of(const Values& x) { return (x / ((1 - x) * (1 + x)).sqrt()).atan(); }
Values acos_of(const Values& x) { return 2 * ((1 - x) / (1 + x)).sqrt().atan(); }
Values atanh_of(const Values& x) { return x.atanh(); }

Values sinh_of(const Values& x) {
  const Values t = expm1_of(x.abs());
  return 0.5 * x.sign() * (t + t / (t + 1));
}

Values cosh_of(const Values& x) {
  const Values u = x.exp();
  return 0.5 * (u + 1 / u);
}

Values asinh_of(const Values& x) {
  return x.sign() * log1p_of(x.abs() + x.square() / (1 + (1 + x.square()).sqrt()));
}

Values acosh_of(const Values& x) { return log1p_of(x - 1 + (x - 1).sqrt() * (x + 1).sqrt()); }

// Eigen keeps vector forms of these two in its unsupported modules, so they go lane by lane.
template <bool kComplement>
Values erf_of(const Values& x) {
  return x.unaryExpr([](double a) { return kComplement ? std::erfc(a) : std::erf(a); });
}

// Sets values[i] = exact(i) wherever x is out of range or the result y is not finite.
template <class Exact>
void redo_irregular(double* values, const Values& x, double range, const Values& y,
                    const Exact& exact) {
  using namespace Eigen::internal;
  Packet regular = ptrue(broadcast(0));
  for (int i = 0; i < kWidth; i += kLanes) {
    regular = pand(regular, pand(pcmp_le(pabs(load(&x[i])), broadcast(range)),
                                 pcmp_le(pabs(load(&y[i])), broadcast(kAny))));
  }
  if (!predux_any(pandnot(ptrue(regular), regular))) return;
  for (int i = 0; i < kWidth; ++i) {
    if (!(std::abs(x[i]) <= range && std::isfinite(y[i]))) values[i] = exact(i);
  }
}

template <Scalar* kExact, Formula* kFormula, const double& kRange>
[[gnu::flatten]] void in_place(double* values) {
  const Values x = Values::Map(values), y = kFormula(x);
  Values::Map(values) = y;
  redo_irregular(values, x, kRange, y, [&](int i) { return kExact(x[i]); });
}

// exp(y log x), with y and log x each split into a short part and a rest. The product of the short
// parts is exact, so the error does not grow with the logarithm. Eigen's pow is slower than libm's.
[[gnu::flatten]] void power(double* values) {
  constexpr double kExponentRange = 8;
  const Values x = Values::Map(values), y = Values::Map(values + kWidth);
  const Values short_log = rounded(x.log(), 0x1p-18), short_y = rounded(y, 0x1p-20);
  const Values excess = x * (-short_log).exp() - 1, head = short_y * short_log;
  const Values t = (y - short_y) * short_log + y * excess * (1 - 0.5 * excess);
  const Values most = head.exp();
  const Values result = most + most * t * (1 + t * (0.5 + t * (1.0 / 6 + t * (1.0 / 24))));
  Values::Map(values) = result;
  const Values size = (head.abs() + short_log.abs()).max(y.abs() * (kExpRange / kExponentRange));
  redo_irregular(values, size, kExpRange, result, [&](int i) { return std::pow(x[i], y[i]); });
}

[[gnu::flatten]] void arctan2(double* values) {
  const Values a = Values::Map(values), b = Values::Map(values + kWidth);
  const Values angle = (a / b).atan();
  for (int i = 0; i < kWidth; ++i) {
    const double turned = std::signbit(b[i]) ? angle[i] + std::copysign(M_PI, a[i]) : angle[i];
    values[i] = std::isnan(turned) ? std::atan2(a[i], b[i]) : turned;
  }
}

template <Scalar* kExact, Formula* kFormula, const double& kRange = kAny>
void add(Addresses& addresses, const std::string& name) {
  addresses[name + ".1"] = address_of(kExact);
  addresses[name + ".8"] = address_of(in_place<kExact, kFormula, kRange>);
}

}  // namespace

Addresses elementary_functions() {
  Addresses all{{"power.1", address_of<double(double, double)>(::pow)},
                {"power.8", address_of(power)},
                {"arctan2.1", address_of<double(double, double)>(::atan2)},
                {"arctan2.8", address_of(arctan2)}};
  add<::cbrt, cbrt_of>(all, "cbrt");
  add<::exp, exp_of, kExpRange>(all, "exp");
  add<::expm1, expm1_of, kExpRange>(all, "expm1");
  add<::log, log_of>(all, "log");
  add<::log1p, log1p_of>(all, "log1p");
  add<::sin, sin_of, kAngleRange>(all, "sin");
  add<::cos, cos_of, kAngleRange>(all, "cos");
  add<::tan, tan_of, kAngleRange>(all, "tan");
  add<::sinh, sinh_of, kExpRange>(all, "sinh");
  add<::cosh, cosh_of, kExpRange>(all, "cosh");
  add<::tanh, tanh_of>(all, "tanh");
  add<::asin, asin_of>(all, "arcsin");
  add<::acos, acos_of>(all, "arccos");
  add<::atan, atan_of>(all, "arctan");
  add<::asinh, asinh_of, kSquareRange>(all, "arcsinh");
  add<::acosh, acosh_of, kSquareRange>(all, "arccosh");
  add<::atanh, atanh_of>(all, "arctanh");
  add<::erf, erf_of<false>>(all, "erf");
  add<::erfc, erf_of<true>>(all, "erfc");
  return all;
}

}  // namespace berru
