#include <gramfit/stored.hpp>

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

// Binds a method that reads X, y and a dict of settings.
template <class Result, class Owner>
auto on_rows(Result (Owner::*member)(const Data&, const Data&, const Options&) const) {
  return [member](const Owner& self, py::handle x, py::handle y, py::handle settings) {
    return released([&, inputs = to_data(x), targets = to_data(y), options = to_options(settings)] {
      return (self.*member)(inputs, targets, options);
    });
  };
}

template <class Owner>
auto by_term(Matrix (*function)(const Owner&, Index, const Data&, const Data*, const Options&)) {
  return [function](const Owner& self, Index term, py::handle x, py::handle over, int threads) {
    const auto rows = over.is_none() ? std::nullopt : std::optional(to_data(over));
    return interruptible(
        [&, data = to_data(x)](const Options& options) {
          return function(self, term, data, rows ? &*rows : nullptr, options);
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

Interval predict_interval(const GaussianFit& fit, double level, py::handle x, bool noise,
                          py::handle settings) {
  return released([&, data = to_data(x), options = to_options(settings)] {
    return fit.predict_interval(data, level, noise ? Band::observation : Band::curve, options);
  });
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

void bind_parts(py::module_& module) {
  using detail::Predictor;
  py::class_<Report>(module, "Report")
      .def_readonly("rank", &Report::rank)
      .def_readonly("condition", &Report::condition)
      .def_readonly("precision", &Report::precision)
      .def_readonly("refinements", &Report::refinements)
      .def_readonly("isa", &Report::isa)
      .def_readonly("threads", &Report::threads)
      .def_readonly("error", &Report::error)
      .def_readonly("rss_error", &Report::rss_error)
      .def_readonly("derived_error", &Report::derived_error)
      .def_readonly("dependent", &Report::dependent)
      .def_readonly("least_norm", &Report::least_norm)
      .def("accurate", &Report::accurate)
      .def("rss_accurate", &Report::rss_accurate)
      .def("derived_accurate", &Report::derived_accurate);
  py::class_<Predictor>(module, "Predictor")
      .def_readonly("has_intercept", &Predictor::has_intercept)
      .def_readonly("drops_missing", &Predictor::drops_missing)
      .def_readonly("centre", &Predictor::centre)
      .def("basis", [](const Predictor& self) { return self.layout.basis; })
      .def("inputs", [](const Predictor& self) { return self.layout.inputs; })
      .def("names", [](const Predictor& self) {
        return self.layout.names ? *self.layout.names : detail::Names();
      });
  py::class_<AbsorbedFactor>(module, "AbsorbedFactor")
      .def_readonly("levels", &AbsorbedFactor::levels)
      .def_readonly("effects", &AbsorbedFactor::effects);
  py::class_<AbsorbedSlopes>(module, "AbsorbedSlopes")
      .def_readonly("levels", &AbsorbedSlopes::levels)
      .def_readonly("slopes", &AbsorbedSlopes::slopes);
  py::class_<Summand>(module, "Summand")
      .def_readonly("name", &Summand::name)
      .def_readonly("first", &Summand::first)
      .def_readonly("count", &Summand::count)
      .def_readonly("inputs", &Summand::inputs)
      .def_readonly("first_lam", &Summand::first_lam)
      .def_readonly("lam_count", &Summand::lam_count)
      .def_readonly("smooth", &Summand::smooth);
}

void bind_fit(py::module_& module) {
  py::class_<Fit>(module, "Fit")
      .def_readonly("coef", &Fit::coef)
      .def_readonly("intercept", &Fit::intercept)
      .def_readonly("rss", &Fit::rss)
      .def_readonly("n_dropped", &Fit::n_dropped)
      .def_readonly("absorbed", &Fit::absorbed)
      .def_readonly("absorbed_slopes", &Fit::absorbed_slopes)
      .def_readonly("n_rows", &Fit::n_rows)
      .def("residuals", on_rows(&Fit::residuals))
      .def("score", on_rows(&Fit::score))
      .def("first_rows",
           [](const Fit& self, std::size_t key) {
             const std::size_t factors = self.absorbed.size();
             return from_value({key < factors ? self.absorbed[key].first_rows
                                              : self.absorbed_slopes.at(key - factors).first_rows});
           })
      .def_readonly("predictor", &Fit::predictor)
      .def_readonly("report", &Fit::report)
      .def("has_covariance", [](const Fit& self) { return self.covariance.has_value(); })
      .def("with_coefficients", &detail::with_coefficients)
      .def("read_only_coef", &read_only_coef)
      .def("clean",
           [](const Fit& self) { return self.report.accurate() && self.report.dependent.empty(); })
      .def("feature_names", [](const Fit& self) { return self.feature_names(); })
      .def("terms", [](const Fit& self) { return self.terms(); })
      .def("leaves_of", &detail::leaves_of)
      .def("baseline", &Fit::baseline)
      .def("effect", by_term(&detail::effect_about))
      .def("predict", &predict)
      .def("linear_predictor",
           [](const Fit& self, py::handle x, py::handle options) {
             return released([&, data = to_data(x), settings = to_options(options)] {
               return detail::linear_predictor(self, data, settings);
             });
           })
      .def("predict_with_effects", [](const Fit& self, py::handle x, py::handle options) {
        return released([&, data = to_data(x), settings = to_options(options)] {
          return self.predict_with_effects(data, settings.inference.absorb, settings);
        });
      });
}

void bind_gaussian_fit(py::module_& module) {
  py::class_<GaussianFit, Fit>(module, "GaussianFit")
      .def_readonly("noise_var", &GaussianFit::noise_var)
      .def_readonly("lags", &GaussianFit::lags)
      .def_readonly("df_bands", &GaussianFit::df_bands)
      .def_readonly("cluster_counts", &GaussianFit::cluster_counts)
      .def_readonly("repaired", &GaussianFit::repaired)
      .def("errors", [](const GaussianFit& self) { return name_of(self.errors); })
      .def("cov", method(&GaussianFit::cov, Index()))
      .def("standard_error", method(&GaussianFit::standard_error))
      .def("intercept_standard_error", method(&GaussianFit::intercept_standard_error))
      .def("intercept_cov", method(&GaussianFit::intercept_cov))
      .def("pvalues", method(&GaussianFit::pvalues))
      .def("intercept_pvalue", method(&GaussianFit::intercept_pvalue))
      .def("conf_int", method(&GaussianFit::conf_int, 0.0))
      .def("intercept_conf_int",
           [](const GaussianFit& self, double level) {
             return interruptible([&](const Options& options) {
               return detail::intercept_conf_int(self, level, options);
             });
           })
      .def("test",
           [](const GaussianFit& self, py::handle rows, const std::vector<double>& values) {
             return interruptible([&, view = to_view(rows)](const Options& options) {
               return self.test(view, values, options);
             });
           })
      .def("effect_std", by_term(&detail::effect_std_about))
      .def("predict_interval", &predict_interval)
      .def("band_factor", &detail::band_factor)
      .def("unknown_errors",
           [](const GaussianFit& self) { return self.covariance && self.covariance->unknown; })
      .def("predict_std",
           [](const GaussianFit& self, py::handle x, bool noise, py::handle settings) {
             return released([&, data = to_data(x), options = to_options(settings)] {
               return self.predict_std(data, noise ? Band::observation : Band::curve, options);
             });
           });
}

void bind_least_squares_fit(py::module_& module) {
  py::class_<FTest>(module, "FTest")
      .def_readonly("statistic", &FTest::statistic)
      .def_readonly("pvalue", &FTest::pvalue)
      .def_readonly("df_tested", &FTest::df_tested)
      .def_readonly("df_resid", &FTest::df_resid);
  py::class_<TermTest>(module, "TermTest")
      .def_readonly("term", &TermTest::term)
      .def_readonly("test", &TermTest::test);

  py::class_<LeastSquaresFit, GaussianFit>(module, "LeastSquaresFit")
      .def_readonly("count", &LeastSquaresFit::count)
      .def_readonly("df_resid", &LeastSquaresFit::df_resid)
      .def_readonly("noise_var_ml", &LeastSquaresFit::noise_var_ml)
      .def_readonly("r2", &LeastSquaresFit::r2)
      .def_readonly("log_likelihood", &LeastSquaresFit::log_likelihood)
      .def_readonly("aic", &LeastSquaresFit::aic)
      .def_readonly("bic", &LeastSquaresFit::bic)
      .def_readonly("within_r2", &LeastSquaresFit::within_r2)
      .def("adjusted_r2", &LeastSquaresFit::adjusted_r2)
      .def("vif", method(&LeastSquaresFit::vif))
      .def("overall_test", method(&LeastSquaresFit::overall_test))
      .def("anova", method(&LeastSquaresFit::anova))
      .def("diagnostics",
           [](const LeastSquaresFit& self, py::handle x, py::handle y, py::handle options) {
             Diagnostics rows = released(
                 [&, inputs = to_data(x), targets = to_data(y), settings = to_options(options)] {
                   return self.diagnostics(inputs, targets, settings);
                 });
             return py::make_tuple(std::move(rows.leverage), std::move(rows.studentized),
                                   std::move(rows.cooks_distance));
           });
}

}  // namespace

void bind_fits(py::module_& module) {
  module.attr("format_version") = detail::kFormatVersion;
  module.def("encode_fit", [](AnyFit fit, py::handle context, bool keeps_customs) {
    detail::StoredFit stored{std::move(fit), to_value(context)};
    detail::List customs;
    const std::string bytes = interruptible([&](const Options& options) {
      return detail::encode_fit(std::move(stored), options, keeps_customs ? &customs : nullptr);
    });
    return py::make_tuple(py::bytes(bytes), from_value({std::move(customs)}));
  });
  module.def("decode_fit", [](std::string_view bytes, const std::string& source, py::handle given) {
    const detail::Value customs = to_value(given);
    detail::StoredFit stored = released(
        [&] { return detail::decode_fit(bytes, source, std::get<detail::List>(customs.data)); });
    const char* kind = detail::kind_of(stored.fit);
    return py::make_tuple(kind, std::move(stored.fit), from_value(std::move(stored.context)));
  });
  module.def("restore_fit",
             [](py::handle stored) { return detail::restore_fit(to_value(stored)); });

  bind_parts(module);
  bind_fit(module);
  bind_gaussian_fit(module);
  py::class_<RidgeFit, Fit>(module, "RidgeFit").def_readonly("lam", &RidgeFit::lam);
  py::class_<RidgeCVFit, RidgeFit>(module, "RidgeCVFit")
      .def_readonly("lams", &RidgeCVFit::lams)
      .def_readonly("effective_df", &RidgeCVFit::effective_df)
      .def_readonly("scores", &RidgeCVFit::scores)
      .def("evaluate_path",
           [](const RidgeCVFit& self) {
             detail::Path path = interruptible(
                 [&](const Options& options) { return detail::evaluate_path(self, options); });
             return py::make_tuple(std::move(path.coefs), std::move(path.intercepts));
           })
      .def_readonly("at_edge", &RidgeCVFit::at_edge);
  py::class_<LassoFit, Fit>(module, "LassoFit")
      .def_readonly("lam", &LassoFit::lam)
      .def_readonly("l1_ratio", &LassoFit::l1_ratio);
  py::class_<LassoCVFit, LassoFit>(module, "LassoCVFit")
      .def_readonly("lams", &LassoCVFit::lams)
      .def_readonly("scores", &LassoCVFit::scores)
      .def_readonly("fold_scores", &LassoCVFit::fold_scores)
      .def_readonly("path", &LassoCVFit::path)
      .def_readonly("intercept_path", &LassoCVFit::intercept_path)
      .def_readonly("at_edge", &LassoCVFit::at_edge);
  bind_least_squares_fit(module);
  py::class_<IvFit, LeastSquaresFit>(module, "IvFit")
      .def_readonly("first_stage", &IvFit::first_stage)
      .def_readonly("first_stage_f", &IvFit::first_stage_f)
      .def("sargan",
           [](const IvFit& self) {
             return std::tuple(self.sargan.statistic, self.sargan.df, self.sargan.pvalue);
           })
      .def("anderson_rubin", [](const IvFit& self, double level, Index target) {
        return released([&] { return self.anderson_rubin(level, target); });
      });
  py::class_<Posterior, GaussianFit>(module, "Posterior")
      .def_readonly("prior_var", &Posterior::prior_var)
      .def_readonly("lam", &Posterior::lam)
      .def_readonly("log_evidence", &Posterior::log_evidence)
      .def("sample", &sample<Posterior>);
  py::class_<AdditiveFit, GaussianFit>(module, "AdditiveFit")
      .def("sample", &sample<AdditiveFit>)
      .def("anova", method(&AdditiveFit::anova, Index()))
      .def_readonly("r2", &AdditiveFit::r2)
      .def_readonly("aic", &AdditiveFit::aic)
      .def_readonly("lams", &AdditiveFit::lams)
      .def_readonly("variances", &AdditiveFit::variances)
      .def_readonly("edf", &AdditiveFit::edf)
      .def_readonly("term_edf", &AdditiveFit::term_edf)
      .def_readonly("log_evidence", &AdditiveFit::log_evidence)
      .def_readonly("count", &AdditiveFit::count)
      .def_readonly("converged", &AdditiveFit::converged)
      .def_readonly("confounded", &AdditiveFit::confounded);
  py::class_<GlmFit, AdditiveFit>(module, "GlmFit")
      .def_readonly("lam", &GlmFit::lam)
      .def_readonly("l1_ratio", &GlmFit::l1_ratio)
      .def_readonly("deviance", &GlmFit::deviance)
      .def_readonly("null_deviance", &GlmFit::null_deviance)
      .def_readonly("dispersion", &GlmFit::dispersion)
      .def_readonly("log_likelihood", &GlmFit::log_likelihood)
      .def_readonly("n_iterations", &GlmFit::n_iterations)
      .def_readonly("n_given", &GlmFit::n_given)
      .def("separated", [](const GlmFit& self) { return from_value({self.separated}); })
      .def("classes", &GlmFit::classes, py::return_value_policy::copy)
      .def("family", [](const GlmFit& self) {
        return std::pair(name_of(self.family().kind), self.family().power);
      });
}

}  // namespace gramfit::python
