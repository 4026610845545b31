// Two-stage least squares: its roles, its refusals and its tests.
#include <gramfit/instruments.hpp>

#include "basis/placement.hpp"
#include "estimators/model.hpp"
#include "estimators/two_stages.hpp"
#include "inference/wald.hpp"
#include "results/distributions.hpp"
#include "scan/scan.hpp"

namespace gramfit {
namespace detail {
namespace {

Basis controls_of(const Options& options, const Basis& others, const Data& x) {
  const Index inputs = Source(x, "X").cols();
  Indices rest = first_indices(inputs);
  for (const Index j : columns_read(place(others, x.names, inputs), inputs)) std::erase(rest, j);
  if (rest.empty() && options.basis.terms().empty()) return Basis::polynomial(0);
  return pinned(options.basis, {rest.begin(), rest.end()});
}

// Once it has learnt from the data, a category has a term for each of its columns.
Index learnt_terms(const Basis& basis, const Data& x) {
  const Index inputs = Source(x, "X").cols();
  const Basis placed = place(spelled_out(basis), x.names, inputs);
  Index count = 0;
  for (const auto& each : placed.terms())
    count += each->term && each->term->one_for_each_input() ? std::ssize(each->inputs(inputs)) : 1;
  return count;
}

void require_one_role_each(const Features& features, Roles roles) {
  constexpr std::array kRoles{"a control", "endogenous", "an instrument"};
  const std::vector<Symbol> symbols = features.symbols();
  std::map<Symbol, std::size_t> taken;
  std::array<Index, kRoles.size()> widths{};
  for (Index t = 0; t < std::ssize(features.terms()); ++t) {
    const std::size_t role = t < roles.controls ? 0 : t < roles.controls + roles.endogenous ? 1 : 2;
    const auto [first, count] = features.terms()[t].span;
    widths[role] += count;
    for (Index j = first; j < first + count; ++j) {
      if (const std::size_t other = taken.try_emplace(symbols[j], role).first->second;
          other != role)
        refuse("'", features.names({})[j], "' is both ", kRoles[other], " and ", kRoles[role],
               "; give it one role. Each control is already an instrument for itself");
    }
  }
  if (widths[1] == 0 || widths[2] == 0)
    refuse("there are ", widths[1], " endogenous features and ", widths[2],
           " instruments; give at least one of each, or use least_squares");
}

Names names_among(const Fit& fit, const std::function<bool(Index)>& is_chosen) {
  const Names all = fit.feature_names();
  Names chosen;
  for (Index j = 0; j < std::ssize(all); ++j) {
    if (is_chosen(j)) chosen.push_back(all[j]);
  }
  return chosen;
}

// A term of many instruments, such as the judges of some courts, may be explained in part.
void require_identified(const TwoStages& stages, const LeastSquaresFit& first,
                        const LeastSquaresFit& second, bool absorbs) {
  const Index controls = stages.endogenous().first;
  const std::vector<Summand> terms = first.terms();
  const auto lost_in = [&](const Fit& fit, Index j) {
    return j >= controls && std::ranges::binary_search(fit.report.dependent, j);
  };
  const Names endogenous = names_among(second, [&](Index j) { return lost_in(second, j); });
  const Names explained = names_among(first, [&](Index j) {
    return lost_in(first, j) &&
           (!endogenous.empty() || std::ranges::any_of(terms, [&](const Summand& term) {
             return term.first == j && term.count == 1;
           }));
  });
  const char* others = absorbs ? "the controls, the absorbed effects" : "the controls";
  if (!explained.empty())
    refuse("the instruments ", listing(explained), " are explained by ", others,
           " or each other; leave them out, or give instruments that vary on their own");
  if (endogenous.empty()) return;
  const Names instruments = names_among(first, [&](Index j) { return j >= controls; });
  if (std::ssize(instruments) < stages.endogenous().count)
    refuse("there are too few instruments, ", listing(instruments),
           ", for the endogenous features ", listing(endogenous), "; give at least one for each");
  refuse("the instruments ", listing(instruments), " do not move the endogenous features ",
         listing(endogenous), " apart from ", others,
         " and each other; give more instruments, or leave such features out");
}

bool is_settled(const Report& report) {
  return report.accurate() && report.dependent.empty() &&
         std::max(report.rss_error, report.derived_error) <= kRssTolerance;
}

class InstrumentedFitter {
 public:
  InstrumentedFitter(Model& model, Roles roles)
      : model_(model), roles_(roles), stages_(model.sample(), roles) {}

  IvFit run() {
    const Index p = stages_.endogenous().count;
    EmbeddedFit second = stages_.second_stage();
    std::vector<EmbeddedFit> firsts;
    bool settled = is_settled(second.fit.report);
    for (Index j = 0; j < p; ++j)
      settled = is_settled(firsts.emplace_back(stages_.first_stage(j)).fit.report) && settled;
    if (!settled && model_.asks_for_digits()) return {};
    require_identified(stages_, firsts[0].fit, second.fit, model_.sample().factors() != nullptr);

    IvFit fit;
    fit.sargan = sargan_of(firsts[0].fit, second.fit);
    finish(second, [](const TwoStages& other) { return other.second_stage(); });
    for (Index j = 0; j < p; ++j) {
      finish(firsts[j], [j](const TwoStages& other) { return other.first_stage(j); });
      const WaldTests wald(firsts[j].fit, model_.sample().runtime);
      const Span span = stages_.instruments();
      fit.first_stage_f.push_back(
          wald.test(span, wald.replaceable(span), wald.testable(span)).statistic[0]);
    }
    for (Index t = 0; t < second.fit.coef.cols() && p == 1; ++t)
      fit.reduced_forms.push_back(reduced_form(second.fit, t, firsts[0].spreads[0]));
    for (EmbeddedFit& first : firsts) fit.first_stage.push_back(std::move(first.fit));
    static_cast<LeastSquaresFit&>(fit) = std::move(second.fit);
    return fit;
  }

 private:
  using Stage = std::function<EmbeddedFit(const TwoStages&)>;

  void set_errors(EmbeddedFit& stage, const Stage& again) {
    model_.set_errors(
        stage.fit, stage.spreads,
        [&](Sample& rows) -> Fit { return again(TwoStages(rows, roles_)).fit; }, &stage.embedding);
  }

  void finish(EmbeddedFit& stage, const Stage& again) {
    set_errors(stage, again);
    model_.complete(stage.fit, &stage.embedding);
  }

  [[nodiscard]] SarganTest sargan_of(const LeastSquaresFit& first,
                                     const LeastSquaresFit& second) const {
    SarganTest test{{}, {}, static_cast<double>(first.report.rank - second.report.rank)};
    for (Index t = 0; t < second.coef.cols(); ++t) {
      const bool defined = test.df > 0 && second.rss[t] > 0;
      test.statistic.push_back(defined ? second.count * std::pow(stages_.explained(second, t), 2) /
                                             second.rss[t]
                                       : kNaN);
      test.pvalue.push_back(chi_square_tail(test.statistic.back(), test.df));
    }
    return test;
  }

  ReducedForm reduced_form(const LeastSquaresFit& second, Index target, double spread) {
    const double coef = second.coef(second.coef.rows() - 1, target);
    const double scale = nearest_power(spread > 0 ? std::sqrt(second.rss[target]) / spread : 1.0);
    const Stage again = [&](const TwoStages& other) {
      return other.reduced_form(target, coef, scale);
    };
    EmbeddedFit form = again(stages_);
    set_errors(form, again);
    const auto [estimates, covariances] =
        WaldTests(form.fit, model_.sample().runtime).whitened(stages_.instruments());
    return {to_matrix(estimates.leftCols(2)), to_matrix(covariances), scale, form.fit.df_tests()};
  }

  Model& model_;
  Roles roles_;
  TwoStages stages_;
};

// Only the columns of x are looked at.
IvFit fit_iv(const Given& given, const Data& x, const Basis& endogenous, const Basis& instruments,
             const Options& options) {
  if (given.scan == nullptr && rows_in(x) == 0) refuse("X is empty; give at least one row");
  const Basis others = endogenous + instruments;
  const Basis controls = controls_of(options, others, x);
  const Roles roles{learnt_terms(controls, x), learnt_terms(endogenous, x)};
  Options joined = options;
  joined.basis = controls + others;
  Model model(kIv, given, joined);
  require_one_role_each(model.sample().features(), roles);
  return model.fit([&] { return InstrumentedFitter(model, roles).run(); });
}

}  // namespace
}  // namespace detail

IvFit iv(const Data& x, const Data& y, const Basis& endogenous, const Basis& instruments,
         const Options& options) {
  return detail::fit_iv({x, y}, x, endogenous, instruments, options);
}

IvFit iv(RowSource& rows, const Basis& endogenous, const Basis& instruments,
         const Options& options) {
  detail::Scan scan(rows, options);
  return detail::fit_iv(scan, scan.first().x, endogenous, instruments, options);
}

}  // namespace gramfit
