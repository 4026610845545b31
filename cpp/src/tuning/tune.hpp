// The solution at the λ that the data choose, by whichever solver suits them.
#pragma once

#include "solvers/solve.hpp"

namespace gramfit::detail {

/// What a cross-validation tried and chose. The members are as in RidgeCVFit and LassoCVFit.
struct Validated {
  std::vector<double> lam;
  std::vector<double> lams;
  Matrix scores;
  Matrix fold_scores;                // Of the active set only.
  std::vector<double> effective_df;  // Of the others.
  bool at_edge = false;
};

/// By the errors of rows that are held out. The solution has the path.
Solution tune(Sample& sample, const Penalty& penalty, const Search& search, Validated& table);

/// The variances of a posterior, as in Posterior.
struct Variances {
  std::vector<double> noise_var;
  std::vector<double> prior_var;
  std::vector<double> lam;
  std::vector<double> log_evidence;
  std::vector<double> df_bands;
  std::vector<double> residual_df;  // The rows, less the trace of the hat matrix.
};

/// By the evidence. The solution has the posterior's covariance.
Solution tune(Sample& sample, const Penalty& penalty, const Prior& prior, Variances& variances);

}  // namespace gramfit::detail
