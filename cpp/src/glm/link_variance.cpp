#include "glm/link_variance.hpp"

#include "results/covariance.hpp"

namespace gramfit::detail {

LinkVariance::LinkVariance(const NewtonStep& step, const Design& bare, Runtime& runtime)
    : absorbed_(step.rows->sample.absorbed(step.fit.predictor.layout)),
      design_(bare.with_features(bare.features().about(step.fit.predictor.layout.origin))),
      extended_(require_covariance(step.fit).along_root.low.size() > 0),
      dispersion_(step.fit.noise_var[0]) {
  const AdditiveFit& fit = step.fit;
  const CovarianceRoot root(fit, runtime);
  if (absorbed_ != nullptr) {
    holder_ = step.rows;
    design_ = design_.transformed(*absorbed_);
  } else {
    of_mean_ = std::pow(root.mean_deviation(0), 2);
  }
  standard_ = about_centre(fit, design_);
  const MatDd functions = scale_rows(root.lengths(), root_functions(fit, root).transpose());
  whiten_.emplace(multiplier_of(fit, design_, functions.transpose(), extended_));
  if (fit.covariance->levels) of_levels_.emplace(fit, design_, 0, fit.predictor.centre);
}

void LinkVariance::multiply(Rows rows, std::shared_ptr<void>& scratch, double* values) const {
  using Space = std::pair<Block, BlockMultiplier::Scratch>;
  if (!scratch) scratch = std::make_shared<Space>();
  auto& [block, own] = *static_cast<Space*>(scratch.get());
  design_.pack(rows, standard_, extended_, block);
  MatD deviations = row_norms(values_of(whiten_.value()(block, own)).topRows(rows.count)) *
                    std::sqrt(dispersion_);
  if (of_levels_) of_levels_->add(block, deviations);
  for (Index i = 0; i < rows.count; ++i) {
    const double of_effects =
        absorbed_ != nullptr ? dispersion_ * absorbed_->leverage_per_weight(rows[i]).hi : of_mean_;
    values[i] *= deviations(i) * deviations(i) + of_effects;
  }
}

}  // namespace gramfit::detail
