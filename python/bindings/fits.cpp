// Every field can be written as well as read, for unpickling. The Python classes hide that.
#include "bindings.hpp"

namespace gramfit::python {
namespace {

// Binds a method whose last parameter is the options. The examples give the types of the others.
template <class Result, class Owner, class... Parameters, class... Arguments>
auto method(Result (Owner::*member)(Parameters...) const, Arguments... /*examples*/) {
  return [member](const Owner& self, Arguments... arguments) {
    return interruptible(
        [&](const Options& options) { return (self.*member)(arguments..., options); });
  };
}

template <class Owner>
auto by_term(Matrix (Owner::*member)(Index, const Data&, const Options&) const) {
  return [member](const Owner& self, Index term, py::handle x, int threads) {
    return interruptible(
        [&, data = to_data(x)](const Options& options) {
          return (self.*member)(term, data, options);
        },
        threads);
  };
}

// NumPy allocates the result, which spares a pass to zero it.
py::array predict(const Fit& fit, py::handle x, int threads) {
  const Data data = to_data(x);
  py::array_t<double> out({rows_of(data), fit.coef.cols()});
  const std::span values(out.mutable_data(), out.size());
  interruptible([&](const Options& options) { fit.predict_into(data, values, options); }, threads);
  return out;
}

template <class Owner>
Interval predict_interval(const Owner& fit, py::handle x, double level, bool noise, int threads) {
  return interruptible(
      [&, data = to_data(x)](const Options& options) {
        return fit.predict_interval(data, level, noise ? Band::observation : Band::curve, options);
      },
      threads);
}

template <class Owner>
py::tuple sample(const Owner& fit, Index n, std::uint64_t seed) {
  Draws draws = interruptible([&](const Options& options) { return fit.sample(n, seed, options); });
  return py::make_tuple(std::move(draws.coefs), std::move(draws.intercepts));
}

// A view that keeps the fit alive.
py::array read_only_coef(const py::object& self, bool flat) {
  const Matrix& coef = self.cast<const Fit&>().coef;
  py::array view = flat && coef.cols() == 1
                       ? py::array_t<double>(coef.rows(), coef.data(), self)
                       : py::array_t<double>({coef.rows(), coef.cols()}, coef.data(), self);
  py::detail::array_proxy(view.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
  return view;
}

void bind_fit(py::module_& module) {
  using detail::Layout;
  using detail::Model;
  py::class_<Summand>(module, "Summand")
      .def_readonly("name", &Summand::name)
      .def_readonly("first", &Summand::first)
      .def_readonly("count", &Summand::count)
      .def_readonly("inputs", &Summand::inputs)
      .def_readonly("first_lam", &Summand::first_lam)
      .def_readonly("lam_count", &Summand::lam_count)
      .def_readonly("smooth", &Summand::smooth);
  py::class_<Fit> fit(module, "Fit");
  fit.def_readwrite("coef", &Fit::coef)
      .def_readwrite("intercept", &Fit::intercept)
      .def_readwrite("rss", &Fit::rss)
      .def_readwrite("n_dropped", &Fit::n_dropped)
      .def("read_only_coef", &read_only_coef)
      .def("accurate", [](const Fit& self) { return self.report.accurate(); })
      .def("clean",
           [](const Fit& self) { return self.report.accurate() && self.report.dependent.empty(); })
      .def("feature_names", &Fit::feature_names)
      .def("terms", &Fit::terms)
      .def("baseline", &Fit::baseline)
      .def("effect", by_term(&Fit::effect))
      .def("predict", &predict);
  nested(fit, "rank", &Fit::report, &Report::rank);
  nested(fit, "condition", &Fit::report, &Report::condition);
  nested(fit, "precision", &Fit::report, &Report::precision);
  nested(fit, "refinements", &Fit::report, &Report::refinements);
  nested(fit, "isa", &Fit::report, &Report::isa);
  nested(fit, "threads", &Fit::report, &Report::threads);
  nested(fit, "error", &Fit::report, &Report::error);
  nested(fit, "rss_error", &Fit::report, &Report::rss_error);
  nested(fit, "derived_error", &Fit::report, &Report::derived_error);
  nested(fit, "dependent", &Fit::report, &Report::dependent);
  nested(fit, "has_intercept", &Fit::model, &Model::has_intercept);
  nested(fit, "thread_limit", &Fit::model, &Model::threads);
  nested(fit, "drops_missing", &Fit::model, &Model::drops_missing);
  nested(fit, "anchor", &Fit::model, &Model::anchor);
  nested(fit, "effect_centre", &Fit::model, &Model::effect_centre);
  nested(fit, "level", &Fit::model, &Model::mean_response);
  nested(fit, "basis", &Fit::model, &Model::layout, &Layout::basis);
  nested(fit, "origin", &Fit::model, &Model::layout, &Layout::origin);
  nested(fit, "predictions_high", &Fit::model, &Model::predictions, &detail::RowFunctions::high);
  nested(fit, "predictions_low", &Fit::model, &Model::predictions, &detail::RowFunctions::low);
  nested(fit, "inputs", &Fit::model, &Model::layout, &Layout::inputs);
  nested(fit, "widths", &Fit::model, &Model::layout, &Layout::widths);
}

void bind_gaussian_fit(py::module_& module) {
  using detail::Uncertainty;
  constexpr auto kStored = &GaussianFit::uncertainty;
  py::class_<GaussianFit, Fit> fit(module, "GaussianFit");
  fit.def_readwrite("noise_var", &GaussianFit::noise_var)
      .def("cov", method(&GaussianFit::cov, Index()))
      .def("standard_error", method(&GaussianFit::standard_error))
      .def("intercept_standard_error", method(&GaussianFit::intercept_standard_error))
      .def("intercept_cov", method(&GaussianFit::intercept_cov))
      .def("effect_std", by_term(&GaussianFit::effect_std))
      .def("predict_std", [](const GaussianFit& self, py::handle x, bool noise, int threads) {
        return interruptible(
            [&, data = to_data(x)](const Options& options) {
              return self.predict_std(data, noise ? Band::observation : Band::curve, options);
            },
            threads);
      });
  nested(fit, "root", kStored, &Uncertainty::root);
  nested(fit, "deviation", kStored, &Uncertainty::deviation);
  nested(fit, "mean_offset", kStored, &Uncertainty::mean_offset);
  nested(fit, "total_weight", kStored, &Uncertainty::total_weight);
  nested(fit, "intercept_defined", kStored, &Uncertainty::intercept_defined);
  nested(fit, "along_root_high", kStored, &Uncertainty::along_root, &detail::RowFunctions::high);
  nested(fit, "along_root_low", kStored, &Uncertainty::along_root, &detail::RowFunctions::low);
  nested(fit, "intercept_along_root", kStored, &Uncertainty::intercept_along_root);
  nested(fit, "along_null", kStored, &Uncertainty::along_null, &detail::RowFunctions::high);
  nested(fit, "null_tolerance", kStored, &Uncertainty::null_tolerance);
  nested(fit, "null_count", kStored, &Uncertainty::null_count);
  nested(fit, "whitened", kStored, &Uncertainty::whitened);
  nested(fit, "unseen_deviation", kStored, &Uncertainty::unseen_deviation);
  nested(fit, "own_deviation", kStored, &Uncertainty::own_deviation);
  nested(fit, "bounded", kStored, &Uncertainty::bounded);
  nested(fit, "map", kStored, &Uncertainty::map);
  nested(fit, "spanned", kStored, &Uncertainty::spanned);
  nested(fit, "prior_scale", kStored, &Uncertainty::prior_scale);
  nested(fit, "prior_deviation", kStored, &Uncertainty::prior_deviation);
}

void bind_least_squares_fit(py::module_& module) {
  using detail::InferenceState;
  py::class_<FTest>(module, "FTest")
      .def_readonly("statistic", &FTest::statistic)
      .def_readonly("pvalue", &FTest::pvalue)
      .def_readonly("df_tested", &FTest::df_tested)
      .def_readonly("df_resid", &FTest::df_resid);
  py::class_<TermTest>(module, "TermTest")
      .def_readonly("term", &TermTest::term)
      .def_readonly("test", &TermTest::test);
  py::class_<AbsorbedFactor>(module, "AbsorbedFactor")
      .def(py::init<std::vector<Level>, Matrix>())
      .def_readonly("levels", &AbsorbedFactor::levels)
      .def_readonly("effects", &AbsorbedFactor::effects);
  py::class_<LeastSquaresFit, GaussianFit> fit(module, "LeastSquaresFit");
  fit.def(py::init())
      .def("pvalues", method(&LeastSquaresFit::pvalues))
      .def("intercept_pvalue", method(&LeastSquaresFit::intercept_pvalue))
      .def("conf_int", method(&LeastSquaresFit::conf_int, 0.0))
      .def("intercept_conf_int",
           [](const LeastSquaresFit& self, double level) {
             return interruptible([&](const Options& options) {
               return detail::intercept_conf_int(self, level, options);
             });
           })
      .def("predict_interval", &predict_interval<LeastSquaresFit>)
      .def_readwrite("count", &LeastSquaresFit::count)
      .def_readwrite("df_resid", &LeastSquaresFit::df_resid)
      .def_readwrite("noise_var_ml", &LeastSquaresFit::noise_var_ml)
      .def_readwrite("r2", &LeastSquaresFit::r2)
      .def_readwrite("log_likelihood", &LeastSquaresFit::log_likelihood)
      .def_readwrite("aic", &LeastSquaresFit::aic)
      .def_readwrite("bic", &LeastSquaresFit::bic)
      .def_readwrite("cluster_counts", &LeastSquaresFit::cluster_counts)
      .def_readwrite("unit_leverages", &LeastSquaresFit::unit_leverages)
      .def_readwrite("repaired", &LeastSquaresFit::repaired)
      .def_readwrite("absorbed", &LeastSquaresFit::absorbed)
      .def_readwrite("within_r2", &LeastSquaresFit::within_r2)
      .def_property(
          "errors", [](const LeastSquaresFit& self) { return static_cast<int>(self.errors); },
          [](LeastSquaresFit& self, int kind) { self.errors = static_cast<Errors>(kind); })
      .def("adjusted_r2", &LeastSquaresFit::adjusted_r2)
      .def("vif", method(&LeastSquaresFit::vif))
      .def("overall_test", method(&LeastSquaresFit::overall_test))
      .def("anova", method(&LeastSquaresFit::anova))
      .def("test",
           [](const LeastSquaresFit& self, py::handle rows, const std::vector<double>& values) {
             return interruptible([&, view = to_view(rows)](const Options& options) {
               return self.test(view, values, options);
             });
           })
      .def("predict_with_effects",
           [](const LeastSquaresFit& self, py::handle x, py::handle options) {
             return released([&, data = to_data(x), settings = to_options(options)] {
               return self.predict_with_effects(data, settings.inference.absorb, settings);
             });
           })
      .def("diagnostics",
           [](const LeastSquaresFit& self, py::handle x, py::handle y, py::handle options) {
             Diagnostics rows = released(
                 [&, inputs = to_data(x), targets = to_data(y), settings = to_options(options)] {
                   return self.diagnostics(inputs, targets, settings);
                 });
             return py::make_tuple(std::move(rows.leverage), std::move(rows.studentized),
                                   std::move(rows.cooks_distance));
           });
  constexpr auto kState = &LeastSquaresFit::state;
  nested(fit, "classical_root", kState, &InferenceState::classical_root);
  nested(fit, "whitening_high", kState, &InferenceState::whitening, &detail::RowFunctions::high);
  nested(fit, "whitening_low", kState, &InferenceState::whitening, &detail::RowFunctions::low);
  nested(fit, "constant", kState, &InferenceState::constant);
  nested(fit, "absorbed_df", kState, &InferenceState::absorbed_df);
}

}  // namespace

void bind_fits(py::module_& module) {
  bind_fit(module);
  bind_gaussian_fit(module);
  py::class_<RidgeFit, Fit>(module, "RidgeFit")
      .def(py::init())
      .def_readwrite("lam", &RidgeFit::lam);
  py::class_<RidgeCVFit, RidgeFit>(module, "RidgeCVFit")
      .def(py::init())
      .def_readwrite("lams", &RidgeCVFit::lams)
      .def_readwrite("effective_df", &RidgeCVFit::effective_df)
      .def_readwrite("scores", &RidgeCVFit::scores)
      .def_readwrite("path", &RidgeCVFit::path)
      .def_readwrite("intercept_path", &RidgeCVFit::intercept_path)
      .def("evaluate_path",
           [](const RidgeCVFit& self) {
             detail::Path path = interruptible(
                 [&](const Options& options) { return detail::evaluate_path(self, options); });
             return py::make_tuple(std::move(path.coefs), std::move(path.intercepts));
           })
      .def_readwrite("at_edge", &RidgeCVFit::at_edge);
  py::class_<LassoFit, Fit>(module, "LassoFit")
      .def(py::init())
      .def_readwrite("lam", &LassoFit::lam)
      .def_readwrite("l1_ratio", &LassoFit::l1_ratio);
  py::class_<LassoCVFit, LassoFit>(module, "LassoCVFit")
      .def(py::init())
      .def_readwrite("lams", &LassoCVFit::lams)
      .def_readwrite("scores", &LassoCVFit::scores)
      .def_readwrite("fold_scores", &LassoCVFit::fold_scores)
      .def_readwrite("path", &LassoCVFit::path)
      .def_readwrite("intercept_path", &LassoCVFit::intercept_path)
      .def_readwrite("at_edge", &LassoCVFit::at_edge);
  bind_least_squares_fit(module);
  py::class_<Posterior, GaussianFit>(module, "Posterior")
      .def(py::init())
      .def("predict_interval", &predict_interval<Posterior>)
      .def_readwrite("prior_var", &Posterior::prior_var)
      .def_readwrite("lam", &Posterior::lam)
      .def_readwrite("log_evidence", &Posterior::log_evidence)
      .def("sample", &sample<Posterior>);
  py::class_<AdditiveFit, GaussianFit>(module, "AdditiveFit")
      .def(py::init())
      .def("predict_interval", &predict_interval<AdditiveFit>)
      .def("sample", &sample<AdditiveFit>)
      .def_readwrite("lams", &AdditiveFit::lams)
      .def_readwrite("variances", &AdditiveFit::variances)
      .def_readwrite("edf", &AdditiveFit::edf)
      .def_readwrite("term_edf", &AdditiveFit::term_edf)
      .def_readwrite("log_evidence", &AdditiveFit::log_evidence)
      .def_readwrite("count", &AdditiveFit::count)
      .def_readwrite("converged", &AdditiveFit::converged)
      .def_readwrite("confounded", &AdditiveFit::confounded);
}

}  // namespace gramfit::python
