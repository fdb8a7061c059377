// The functions that compiled kernels call. None throws: an exception cannot cross their frames.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace berru {

using Addresses = std::map<std::string, std::uintptr_t>;

// By name and width: "exp.1" takes and returns a double, while "exp.8" overwrites 8 doubles. A
// second argument follows the first in memory.
Addresses elementary_functions();

// Those, and operations on whole arrays by name and number of lanes, such as "solve.8".
Addresses runtime_functions();

template <class Function>
std::uintptr_t address_of(Function* function) {
  return reinterpret_cast<std::uintptr_t>(function);
}

}  // namespace berru
