// Finding the candidates for the lasso's λ, where the caller gives none.
#pragma once

#include <map>

#include "tuning/lasso_folds.hpp"

namespace gramfit::detail {

using LassoPoints = std::map<double, LassoFolds::Point>;

/// Adds those of the λs that are not there yet.
void add_points(LassoFolds& folds, std::vector<double> lams, LassoPoints& points);

/// Covers the range that matters for one target, and refines each optimum in it. The λs lie on one
/// lattice, so that several targets share most of them.
LassoPoints search_lasso(LassoFolds& folds, Index target, double l1_ratio);

/// The λ with the least score. Ties take the larger. Throws if no score is finite.
double best_lam(const LassoPoints& points);

}  // namespace gramfit::detail
