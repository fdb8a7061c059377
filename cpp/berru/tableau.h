// Runge-Kutta methods: Y_i = x + h sum_j a[i][j] k_j, k_i = f(t + c[i] h, Y_i), and the step ends
// at x + h sum_i b[i] k_i.
#pragma once

#include <string_view>

#include "berru/views.h"

namespace berru {

constexpr int kMostStages = 7;

struct Tableau {
  std::string_view name;
  int stages;
  double diagonal;  // a[i][i], for every stage but the first. 0 if the method is explicit.
  double c[kMostStages], a[kMostStages][kMostStages], b[kMostStages];
  // h sum_i error[i] k_i estimates the local error, which is of this order in h. An explicit
  // method's estimate also uses the slope at the end of the step, as one more stage.
  int error_order = 0;
  double error[kMostStages] = {};
};

inline constexpr Tableau kTableaus[] = {
    {"euler", 1, 0, {0}, {}, {1}},
    {"rk4",
     4,
     0,
     {0, 0.5, 0.5, 1},
     {{}, {0.5}, {0, 0.5}, {0, 0, 1}},
     {1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6}},
    // Dormand and Prince's pair of orders 5 and 4.
    {"dopri5",
     6,
     0,
     {0, 1.0 / 5, 3.0 / 10, 4.0 / 5, 8.0 / 9, 1},
     {{},
      {1.0 / 5},
      {3.0 / 40, 9.0 / 40},
      {44.0 / 45, -56.0 / 15, 32.0 / 9},
      {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
      {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656}},
     {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84},
     5,
     {71.0 / 57600, 0, -71.0 / 16695, 71.0 / 1920, -17253.0 / 339200, 22.0 / 525, -1.0 / 40}},
    // Kennedy and Carpenter's L-stable pair of orders 4 and 3. Its last stage is the step's end,
    // and its stages are of order 2, which keeps stiff components accurate at long steps.
    {"sdirk4",
     6,
     1.0 / 4,
     {0, 1.0 / 2, 83.0 / 250, 31.0 / 50, 17.0 / 20, 1},
     {{},
      {1.0 / 4},
      {8611.0 / 62500, -1743.0 / 31250},
      {5012029.0 / 34652500, -654441.0 / 2922500, 174375.0 / 388108},
      {15267082809.0 / 155376265600, -71443401.0 / 120774400, 730878875.0 / 902184768,
       2285395.0 / 8070912},
      {82889.0 / 524892, 0, 15625.0 / 83664, 69875.0 / 102672, -2260.0 / 8211}},
     {82889.0 / 524892, 0, 15625.0 / 83664, 69875.0 / 102672, -2260.0 / 8211, 1.0 / 4},
     4,
     {82889.0 / 524892 - 4586570599.0 / 29645900160, 0, 15625.0 / 83664 - 178811875.0 / 945068544,
      69875.0 / 102672 - 814220225.0 / 1159782912, -2260.0 / 8211 + 3700637.0 / 11593932,
      1.0 / 4 - 61727.0 / 225920}},
};

inline const Tableau& tableau_named(std::string_view name) {
  for (const Tableau& tableau : kTableaus) {
    if (tableau.name == name) return tableau;
  }
  throw std::logic_error("no Runge-Kutta method has that name");
}

}  // namespace berru
