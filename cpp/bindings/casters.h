// Lets the core's views be passed NumPy arrays. Nothing is copied or converted: an array of the
// wrong type, rank or layout is a TypeError.
#pragma once

#include <pybind11/numpy.h>

#include <optional>

#include "berru/blocks.h"
#include "berru/packing.h"

namespace pybind11::detail {

// An array of T in place, with strides that count elements.
template <class T>
class borrowed {
 public:
  static std::optional<borrowed> from(handle source) {
    if (!array_t<std::remove_const_t<T>>::check_(source)) return std::nullopt;
    const auto values = reinterpret_borrow<array>(source);
    const bool aligned = values.flags() & npy_api::NPY_ARRAY_ALIGNED_;
    if (!aligned || !(std::is_const_v<T> || values.writeable())) return std::nullopt;
    return borrowed(values);
  }

  T* data() const { return static_cast<T*>(const_cast<void*>(values_.data())); }
  int ndim() const { return values_.ndim(); }
  berru::Index shape(int axis) const { return values_.shape(axis); }
  berru::Index stride(int axis) const {
    // NumPy leaves the stride of an axis that is never stepped along arbitrary.
    return shape(axis) > 1 && values_.size() > 0 ? values_.strides(axis) / ssize_t{sizeof(T)} : 1;
  }

 private:
  explicit borrowed(array values) : values_(std::move(values)) {}
  array values_;
};

template <class T>
struct type_caster<berru::Span<T>> {
  PYBIND11_TYPE_CASTER(berru::Span<T>, const_name("numpy.ndarray"));
  bool load(handle source, bool) {
    const auto a = borrowed<T>::from(source);
    if (!a || a->ndim() != 1 || a->stride(0) != 1) return false;
    value = {a->data(), a->shape(0)};
    return true;
  }
};

template <class T>
struct type_caster<berru::Strided<T>> {
  PYBIND11_TYPE_CASTER(berru::Strided<T>, const_name("numpy.ndarray"));
  bool load(handle source, bool) {
    const auto a = borrowed<T>::from(source);
    if (!a || a->ndim() != 2) return false;
    value = {a->data(), a->shape(0), a->shape(1), a->stride(0), a->stride(1)};
    return true;
  }
};

template <class T>
struct type_caster<berru::DenseTensors<T>> {
  PYBIND11_TYPE_CASTER(berru::DenseTensors<T>, const_name("numpy.ndarray"));
  bool load(handle source, bool) {
    const auto a = borrowed<T>::from(source);
    if (!a || a->ndim() < 2 || a->ndim() > berru::kMaxOrder + 1) return false;
    value = {a->data(), a->shape(0), a->shape(1), a->ndim() - 1, a->stride(0), {}};
    for (int s = 0; s < value.order; ++s) {
      if (a->shape(s + 1) != value.n) return false;
      value.strides[s] = a->stride(s + 1);
    }
    return true;
  }
};

template <>
struct type_caster<berru::BlockLayout> {
  PYBIND11_TYPE_CASTER(berru::BlockLayout, const_name("tuple"));
  bool load(handle source, bool) {
    using Indices = berru::Span<const berru::Index>;
    make_caster<std::tuple<Indices, Indices, Indices>> fields;
    if (!isinstance<tuple>(source) || !fields.load(source, false)) return false;
    std::tie(value.members, value.starts, value.ranks) =
        cast_op<std::tuple<Indices, Indices, Indices>>(fields);
    return true;
  }
};

}  // namespace pybind11::detail
