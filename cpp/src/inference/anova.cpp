// Whether each term can be left out.
#include <set>

#include "inference/wald.hpp"
#include "mixed/additive_fit.hpp"
#include "results/distributions.hpp"
#include "results/predict.hpp"

namespace gramfit {
namespace detail {
namespace {

bool is_contained(const Features::Part& part, const Features::Part& other) {
  const auto is_product = [](const Features::Part& each) {
    return each.terms[0].term->is_product();
  };
  const auto inputs_of = [](const Features::Part& each) {
    return std::set<Index>(each.terms[0].inputs.begin(), each.terms[0].inputs.end());
  };
  if (!is_product(other)) return false;
  const std::set<Index> inner = inputs_of(part);
  const std::set<Index> outer = inputs_of(other);
  return !inner.empty() && std::ranges::includes(outer, inner) &&
         (!is_product(part) || inner != outer);
}

class TermTests {
 public:
  TermTests(const GaussianFit& fit, Span targets, Runtime& runtime)
      : target_(targets.first),
        wald_(fit, targets, runtime),
        parts_(Features(fit.predictor.layout).parts()) {}

  /// `additive` is the fit itself, or null if that has no penalties.
  [[nodiscard]] std::vector<TermTest> run(const AdditiveFit* additive) const {
    std::vector<TermTest> tests;
    for (Index p = 0; p < std::ssize(parts_); ++p) {
      const Features::Part& part = parts_[p];
      const auto lies_in = [&](bool penalised) {
        return std::ranges::any_of(parts_, [&](const Features::Part& other) {
          return is_contained(part, other) && (other.penalties.count > 0) == penalised;
        });
      };
      if (part.penalties.count == 0 && lies_in(false)) continue;
      // A penalised product gives way to its margins, and so cannot stand in for them.
      const MatD replaceable =
          lies_in(true) ? MatD(part.span.count, 0) : wald_.replaceable(part.span);
      tests.push_back({p, part.penalties.count > 0 && additive != nullptr
                              ? penalised_test(*additive, p, replaceable)
                              : wald_.test(part.span, replaceable, wald_.testable(part.span))});
    }
    return tests;
  }

 private:
  // Let z be a term's least-squares estimates along its directions, in standard errors. Without the
  // term they are independent standard normals, and the fit keeps the share f of each.
  [[nodiscard]] FTest penalised_test(const AdditiveFit& fit, Index p,
                                     const MatD& replaceable) const {
    const auto shrunk = [&](Shrunk which) {
      return fit.term_shrinkage(p, kShrunkColumns * target_ + which);
    };
    const double shares = shrunk(kSumOfShares);
    const double squares = shrunk(kSumOfSquares);
    const double free = std::round(fit.term_edf(p, target_) - shares);
    double statistic = kNaN;
    double df = 0;
    if (parts_[p].terms[0].term->is_smooth() && free + shares >= 1) {
      // Wald's form is Σ f·z². Counting 2f − f² for each direction allows for the choice of λ.
      df = free + 2 * shares - squares;
      statistic = wald_.quadratic_form(parts_[p].span, replaceable) / df;
    } else if (squares > 0) {
      // The penalty is Σ f·(1 − f)·z². For balanced levels this is the F of their mean squares.
      df = shares * shares / squares;
      statistic = shrunk(kPenaltyInNoises) / std::max(shares - squares, kUnitRoundoff * shares);
    }
    const double df_resid = fit.df_bands[target_];
    return {{statistic}, {f_tail(statistic, df, df_resid)}, df, df_resid};
  }

  Index target_;
  WaldTests wald_;
  std::vector<Features::Part> parts_;
};

}  // namespace
}  // namespace detail

using namespace detail;

std::vector<TermTest> LeastSquaresFit::anova(const Options& options) const {
  require_covariance(*this);
  Runtime runtime = runtime_for(*this, options);
  return TermTests(*this, {0, coef.cols()}, runtime).run(nullptr);
}

std::vector<TermTest> AdditiveFit::anova(Index target, const Options& options) const {
  if (target < 0 || target >= coef.cols())
    refuse("target is ", target, "; choose from 0 to ", coef.cols() - 1);
  if (Features(predictor.layout).penalties() > 0 &&
      (term_shrinkage.rows() != std::ssize(terms()) ||
       term_shrinkage.cols() != kShrunkColumns * coef.cols() ||
       term_edf.rows() != term_shrinkage.rows() || term_edf.cols() != coef.cols()))
    refuse("the fit was stored without what its tests need; fit it again");
  Runtime runtime = runtime_for(*this, options);
  return TermTests(*this, {target, 1}, runtime).run(this);
}

}  // namespace gramfit
