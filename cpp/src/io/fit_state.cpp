// The stored form of each part of a fit, and of each kind of fit.
#include <array>
#include <cstring>
#include <gramfit/stored.hpp>

#include "basis/placement.hpp"
#include "io/container.hpp"
#include "io/fit_shapes.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {

// These are found by their arguments' namespace, so they cannot be in an unnamed one.
// NOLINTBEGIN(misc-use-internal-linkage)

void fields(Archive& a, Layout& layout) {
  Value basis = describe(layout.basis);
  std::optional<Names> names;
  if (layout.names) names = *layout.names;
  a("basis", basis)("inputs", layout.inputs)("widths", layout.widths);
  a("origin", layout.origin)("names", names);
  if (!a.reading()) return;
  if (names && std::ssize(*names) != layout.inputs) refuse_field("names");
  layout.names = shared_names(names.value_or(Names()));
  layout.basis = place(basis_of(basis), names_of(layout), layout.inputs);
}

void fields(Archive& a, RowFunctions& part) { a("high", part.high)("low", part.low); }

void fields(Archive& a, Response& part) {
  std::string family = name_of(part.family.kind);
  a("family", family)("power", part.family.power);
  a("has_offset", part.has_offset)("classes", part.classes);
  if (!a.reading()) return;
  if (!family_named(family)) refuse_field("family");
  part.family.kind = family_named(family).value();
}

void fields(Archive& a, Predictor& part) {
  a("layout", part.layout)("has_intercept", part.has_intercept)("threads", part.threads);
  a("centre", part.centre)("mean_response", part.mean_response)("predictions", part.predictions);
  a("drops_missing", part.drops_missing)("effect_centre", part.effect_centre);
  a("response", part.response);
}

void fields(Archive& a, NullDirections& part) {
  a("along", part.along)("tolerance", part.tolerance)("count", part.count);
}

void fields(Archive& a, RowSpan& part) {
  a("map", part.map)("spanned", part.spanned)("flat", part.flat);
  a("prior_scale", part.prior_scale)("prior_deviation", part.prior_deviation);
}

void fields(Archive& a, LevelVariance& part) { a("deviation", part.deviation); }

// With no origin, a root is the corner of its functions, and only its number of columns is stored.
static void root_field(Archive& a, Matrix& root, const Matrix& functions) {
  const Index m = functions.rows() - 1;
  const auto fits = [&](Index cols) { return m > 0 && cols >= 0 && cols <= functions.cols(); };
  const auto corner = [&](Index cols) { return to_matrix(map(functions).topLeftCorner(m, cols)); };
  if (a.reading()) {
    const Value* stored = a.find("root");
    const auto* cols = stored != nullptr ? std::get_if<std::int64_t>(&stored->data) : nullptr;
    if (cols != nullptr && fits(*cols)) {
      root = corner(*cols);
      return;
    }
  } else if (Index cols = root.cols();
             root.size() > 0 && root.rows() == m && fits(cols) &&
             std::memcmp(root.data(), corner(cols).data(), 8 * root.size()) == 0) {
    a("root", cols);
    return;
  }
  a("root", root);
}

// Writing moves a member away, so the functions come after the root. Reading needs them before it.
static void root_fields(Archive& a, Matrix& root, const char* name, RowFunctions& functions) {
  if (a.reading()) a(name, functions);
  root_field(a, root, functions.high);
  if (!a.reading()) a(name, functions);
}

void fields(Archive& a, Bread& part) { root_fields(a, part.root, "whitening", part.whitening); }

void fields(Archive& a, UnknownErrors& part) { a("marks", part.marks)("along", part.along); }

void fields(Archive& a, Covariance& part) {
  root_fields(a, part.root, "along_root", part.along_root);
  a("deviation", part.deviation)("whitened", part.whitened);
  a("mean_offset", part.mean_offset)("total_weight", part.total_weight);
  a("intercept_along_root", part.intercept_along_root);
  a("intercept_defined", part.intercept_defined)("unseen_deviation", part.unseen_deviation);
  a("null", part.null)("span", part.span)("levels", part.levels)("bread", part.bread);
  a("unknown", part.unknown)("total_weight_low", part.total_weight_low);
}

void fields(Archive& a, Report& part) {
  a("rank", part.rank)("condition", part.condition)("dependent", part.dependent);
  a("precision", part.precision)("refinements", part.refinements)("least_norm", part.least_norm);
  a("isa", part.isa)("threads", part.threads);
  a("error", part.error)("rss_error", part.rss_error)("derived_error", part.derived_error);
}

void fields(Archive& a, AbsorbedFactor& part) {
  a("levels", part.levels)("effects", part.effects)("effects_low", part.effects_low);
  a("components", part.components);
  if (a.reading()) require_shapes(part);
}

void fields(Archive& a, AbsorbedSlopes& part) {
  a("levels", part.levels)("slopes", part.slopes)("recurrence", part.recurrence);
  a("effects", part.effects)("effects_low", part.effects_low)("offset", part.offset);
  if (a.reading()) require_shapes(part);
}

void fields(Archive& a, ReducedForm& part) {
  a("coef", part.coef)("cov", part.cov)("scale", part.scale)("df", part.df);
  if (a.reading()) require_shapes(part);
}

// Escapes and first stages are fits within a fit.
void fields(Archive& a, Fit& fit);
void fields(Archive& a, LeastSquaresFit& fit);

void fields(Archive& a, SpectralPath& part) {
  a("directions", part.directions)("filter", part.filter)("loadings", part.loadings);
  a("means", part.means);
}

// NOLINTEND(misc-use-internal-linkage)

namespace {

// In the order of AnyFit.
constexpr std::array kKinds{"IVFit",       "LeastSquaresFit", "RidgeCVFit", "RidgeFit",
                            "LassoCVFit",  "LassoFit",        "Posterior",  "GLMFit",
                            "AdditiveFit", "RollingFits",     "GroupedFits"};

void members(Archive& a, Fit& fit) {
  a("coef", fit.coef)("intercept", fit.intercept)("rss", fit.rss)("n_dropped", fit.n_dropped);
  a("predictor", fit.predictor)("covariance", fit.covariance)("report", fit.report);
  a("absorbed", fit.absorbed)("absorbed_slopes", fit.absorbed_slopes)("n_rows", fit.n_rows);
  a("escapes", fit.escapes);
  if (a.reading()) require_shapes(fit);
}

void members(Archive& a, RidgeFit& fit) {
  members(a, static_cast<Fit&>(fit));
  a("lam", fit.lam);
  if (a.reading()) require_shapes(fit);
}

void members(Archive& a, RidgeCVFit& fit) {
  members(a, static_cast<RidgeFit&>(fit));
  a("lams", fit.lams)("scores", fit.scores)("effective_df", fit.effective_df);
  a("spectral_path", fit.spectral_path);
  a("path", fit.path)("intercept_path", fit.intercept_path)("at_edge", fit.at_edge);
  if (a.reading()) require_shapes(fit);
}

void members(Archive& a, LassoFit& fit) {
  members(a, static_cast<Fit&>(fit));
  a("lam", fit.lam)("l1_ratio", fit.l1_ratio);
  if (a.reading()) require_shapes(fit);
}

void members(Archive& a, LassoCVFit& fit) {
  members(a, static_cast<LassoFit&>(fit));
  a("lams", fit.lams)("scores", fit.scores)("fold_scores", fit.fold_scores);
  a("path", fit.path)("intercept_path", fit.intercept_path)("at_edge", fit.at_edge);
  if (a.reading()) require_shapes(fit);
}

void members(Archive& a, GaussianFit& fit) {
  members(a, static_cast<Fit&>(fit));
  std::string errors = name_of(fit.errors);
  a("noise_var", fit.noise_var)("errors", errors)("lags", fit.lags);
  a("cluster_counts", fit.cluster_counts)("unit_leverages", fit.unit_leverages);
  a("repaired", fit.repaired)("df_bands", fit.df_bands);
  if (!a.reading()) return;
  if (!errors_named(errors)) refuse_field("errors");
  fit.errors = errors_named(errors).value();
  require_shapes(fit);
}

void members(Archive& a, LeastSquaresFit& fit) {
  members(a, static_cast<GaussianFit&>(fit));
  a("count", fit.count)("df_resid", fit.df_resid)("absorbed_df", fit.absorbed_df);
  a("r2", fit.r2)("within_r2", fit.within_r2)("constant", fit.constant);
  a("noise_var_ml", fit.noise_var_ml)("log_likelihood", fit.log_likelihood);
  a("aic", fit.aic)("bic", fit.bic);
  if (a.reading()) require_shapes(fit);
}

void members(Archive& a, IvFit& fit) {
  members(a, static_cast<LeastSquaresFit&>(fit));
  a("first_stage", fit.first_stage)("first_stage_f", fit.first_stage_f);
  a("sargan", fit.sargan.statistic)("sargan_pvalue", fit.sargan.pvalue)("sargan_df", fit.sargan.df);
  a("reduced_forms", fit.reduced_forms);
  if (a.reading()) require_shapes(fit);
}

void members(Archive& a, Posterior& fit) {
  members(a, static_cast<GaussianFit&>(fit));
  a("prior_var", fit.prior_var)("lam", fit.lam)("log_evidence", fit.log_evidence);
  if (a.reading()) require_shapes(fit);
}

void members(Archive& a, AdditiveFit& fit) {
  members(a, static_cast<GaussianFit&>(fit));
  a("lams", fit.lams)("variances", fit.variances)("log_evidence", fit.log_evidence);
  a("count", fit.count)("edf", fit.edf)("term_edf", fit.term_edf);
  a("converged", fit.converged)("confounded", fit.confounded);
  a("r2", fit.r2)("aic", fit.aic)("term_shrinkage", fit.term_shrinkage);
  if (a.reading()) require_shapes(fit);
}

void members(Archive& a, GlmFit& fit) {
  members(a, static_cast<AdditiveFit&>(fit));
  a("lam", fit.lam)("l1_ratio", fit.l1_ratio)("n_iterations", fit.n_iterations);
  a("deviance", fit.deviance)("null_deviance", fit.null_deviance)("dispersion", fit.dispersion);
  a("log_likelihood", fit.log_likelihood)("separated", fit.separated)("n_given", fit.n_given);
  if (a.reading()) require_shapes(fit);
}

void members(Archive& a, ManyFits& fits) {
  a("coef", fits.coef)("intercept", fits.intercept)("intercept_low", fits.intercept_low);
  a("count", fits.count)("rss", fits.rss)("r2", fits.r2)("n_dependent", fits.n_dependent);
  a("standard_error", fits.standard_error)("references", fits.references);
  a("origins", fits.origins)("about_origin", fits.about_origin);
  a("intercept_standard_error", fits.intercept_standard_error);
  a("predictor", fits.predictor)("report", fits.report);
  if (a.reading()) require_shapes(fits);
}

void members(Archive& a, RollingFits& fits) {
  members(a, static_cast<ManyFits&>(fits));
  a("previous", fits.previous);
  if (a.reading()) require_shapes(fits);
}

void members(Archive& a, GroupedFits& fits) {
  members(a, static_cast<ManyFits&>(fits));
  a("keys", fits.keys)("first_rows", fits.first_rows);
  if (a.reading()) require_shapes(fits);
}

template <std::size_t Kind = 0>
AnyFit empty_fit(const std::string& kind) {
  if constexpr (Kind == kKinds.size()) {
    refuse_field("kind");
  } else {
    return kind == kKinds[Kind] ? AnyFit(std::in_place_index<Kind>) : empty_fit<Kind + 1>(kind);
  }
}

}  // namespace

void fields(Archive& a, Fit& fit) { members(a, fit); }
void fields(Archive& a, LeastSquaresFit& fit) { members(a, fit); }

const char* kind_of(const AnyFit& fit) { return kKinds[fit.index()]; }

AnyFit restore_fit(const Value& stored) {
  Archive archive(stored);
  AnyFit fit = empty_fit(archive.get<std::string>("kind"));
  std::visit(
      [&]<class T>(T& each) {
        members(archive, each);
        require_field(each.predictor.response.has_value() == std::is_same_v<T, GlmFit>, "response");
      },
      fit);
  return fit;
}

std::string encode_fit(StoredFit stored, const Options& options, List* customs) {
  if (auto* validated = std::get_if<RidgeCVFit>(&stored.fit);
      validated != nullptr && validated->deferred_path)
    *validated = with_path(std::move(*validated), options);
  Archive archive;
  std::string kind = kind_of(stored.fit);
  archive("kind", kind);
  std::visit([&](auto& each) { members(archive, each); }, stored.fit);
  Record file;
  file.push_back({"fit", {std::move(archive).take()}});
  file.push_back({"context", std::move(stored.context)});
  return pack_file(file, customs);
}

StoredFit decode_fit(std::string_view bytes, const std::string& source, const List& customs) {
  const Value file = unpack_file(bytes, source, customs);
  try {
    const Archive fields(file);
    const Value* fit = fields.find("fit");
    if (fit == nullptr) refuse_field("fit");
    require_modest_bases(*fit, bytes.size());
    return {restore_fit(*fit), fields.get<Value>("context")};
  } catch (const std::invalid_argument& error) {
    refuse_damaged(source, error);
  }
}

}  // namespace gramfit::detail
