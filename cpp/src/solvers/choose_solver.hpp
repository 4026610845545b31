// Which solver a problem gets. Each choice is by shape and cost alone.
#pragma once

#include "equations/sample.hpp"
#include "equations/solution.hpp"

namespace gramfit::detail {

enum class SolverKind : std::uint8_t { cholesky, dual, conjugate_gradients, active_set };

/// What is asked for beside the coefficients.
struct Needs {
  std::span<const double> lams;  // Those that are known so far.
  Wanted wanted;
  const Search* search = nullptr;  // Null unless λ is cross-validated.
};

struct Route {
  SolverKind kind;
  SolverKind direct;     // What factors the equations, if `kind` gives nothing or is that itself.
  Index most_steps = 0;  // Of an iteration.
  bool may_fall_back = true;
};

/// Throws TooLarge, before any work, for a sparse problem that no solver can take.
Route choose_solver(const Sample& sample, const Penalty& penalty, const Needs& needs);

}  // namespace gramfit::detail
