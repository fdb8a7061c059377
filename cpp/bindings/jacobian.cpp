#include "berru/jacobian.h"

#include <pybind11/stl.h>

#include "bindings/casters.h"
#include "bindings/parts.h"

namespace py = pybind11;

namespace berru {
namespace {

using Indices = Span<const Index>;

Sparsity copy_sparsity(Indices starts, Indices rows, Indices colours) {
  return {
      {starts.begin(), starts.end()}, {rows.begin(), rows.end()}, {colours.begin(), colours.end()}};
}

void evaluate_at(Jacobian& jacobian, const std::vector<Span<const double>>& inputs) {
  const std::vector<Index>& sizes = jacobian.tangent().input_sizes;
  require(inputs.size() + 1 == sizes.size(), "a Jacobian needs each input of its function");
  std::vector<const double*> pointers;
  for (const auto& input : inputs) {
    require(input.size == sizes[pointers.size()], "an input of the Jacobian has the wrong size");
    pointers.push_back(input.data);
  }
  jacobian.evaluate(pointers.data());
}

}  // namespace

void bind_jacobian(py::module_& module) {
  const py::call_guard<py::gil_scoped_release> released;
  py::class_<Sparsity>(module, "Sparsity", py::module_local()).def(py::init(&copy_sparsity));
  py::class_<Jacobian>(module, "Jacobian", py::module_local())
      .def(py::init<const Kernel&, const Sparsity&>(), py::keep_alive<1, 2>(),
           py::keep_alive<1, 3>())
      .def("evaluate", evaluate_at, released)
      .def("factor", &Jacobian::factor, released)
      .def("solve", &Jacobian::solve, released);
}

}  // namespace berru
