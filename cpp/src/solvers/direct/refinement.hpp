// The solution for targets that share a λ, as it improves step by step, with its estimated error.
#pragma once

#include "equations/residual.hpp"
#include "solvers/direct/error_model.hpp"

namespace gramfit::detail {

class Refinement {
 public:
  /// Solves from the sums. `prior_mean` is M × K in the data's units, or empty. The problem, the
  /// sums, the targets and the runtime must outlive this object.
  template <class T>
  Refinement(const Problem& problem, System system, const Sums<T>& sums, const Indices& targets,
             const MatDd& prior_mean, double lam, Runtime& runtime);

  /// Corrects it against the data until it is accurate or stops improving.
  void refine();

  [[nodiscard]] bool accurate() const {
    return error() <= tolerance_ && rss_error() <= kRssTolerance;
  }
  /// Relative, for the worst target.
  [[nodiscard]] double error() const;
  [[nodiscard]] double rss_error() const;

  [[nodiscard]] const System& system() const { return system_; }
  [[nodiscard]] const FirstMoments& moments() const { return moments_; }
  [[nodiscard]] int refinements() const { return refinements_; }
  /// These are in the data's units. The mean response is the prediction at the mean of φ.
  [[nodiscard]] Dd coef(Index feature, Index t) const;
  [[nodiscard]] Dd mean_response(Index t) const;
  /// The norm of the terms that make up the fitted values.
  [[nodiscard]] double term_size(Index t) const;
  [[nodiscard]] double residual_norm(Index t) const;

 private:
  struct Target {
    double norm = 0;  // Of the centred target.
    Dd rss;
    Dd mean_correction;    // What refinement added to the mean response.
    double noise = 0;      // In each entry of the equations' residual.
    double rss_noise = 0;  // Absolute.
    double last_step = 0;
  };

  void step(const Residual& residual, double pass_noise);
  Residual measure(bool extended);
  [[nodiscard]] double magnitude(const MatDd& x, Index t) const;
  [[nodiscard]] double reference(Index t) const;
  template <class T>
  void set_raw_norm(const Sums<T>& sums, double lam);
  [[nodiscard]] double raw_error(Index t) const;
  [[nodiscard]] VecDd with_prior(Index t) const;
  [[nodiscard]] bool each_coefficient_accurate() const;
  [[nodiscard]] Index m() const { return x_.rows(); }
  [[nodiscard]] double unit(Index t) const { return moments_.unit[m() + targets_[t]]; }

  const Problem& problem_;
  System system_;
  ErrorModel model_;
  const FirstMoments& moments_;
  const Indices& targets_;
  Runtime& runtime_;
  bool interpolates_;
  double tolerance_ = kCoefTolerance;
  // The error model's terms for the raw coefficients, where those are not the solver's.
  SharedSparse to_contract_;
  double raw_fraction_ = 0;
  double raw_gain_ = 0;
  MatDd prior_;  // In the units of the sums.
  MatDd x_;
  std::vector<Target> state_;
  int refinements_ = 0;
};

}  // namespace gramfit::detail
