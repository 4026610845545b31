// Rows that are read a batch at a time, so that they need not fit in memory.
//
// Each estimator here gives the fit that it would give for the same rows in memory. It scans the
// source once for each pass, and the scans may differ in their batches and in the order of the
// rows. If the rows themselves differ, it throws std::invalid_argument. What the source throws
// passes through as it is. All else is as in estimators.hpp.
#pragma once

#include <gramfit/glm.hpp>
#include <gramfit/instruments.hpp>
#include <memory>

namespace gramfit {

// NOLINTBEGIN(readability-redundant-member-init)

/// Some rows, which may be none. The members after `y` stand for those of Options, Inference and
/// Search, which must themselves be left unset. All batches have the same members and columns, but
/// their types and dictionaries may differ. None may be sparse.
struct Batch {
  Data x{};
  Data y{};
  std::optional<Data> weights{};
  std::optional<Data> offset{};
  std::vector<Data> absorb{};
  std::vector<Slopes> slopes{};
  std::vector<Data> clusters{};
  std::optional<Data> time{};
  std::optional<Data> groups{};  ///< The folds of Validation::groups.
  /// Keeps the memory of all those alive. The next batch is read while this one is still in use.
  std::shared_ptr<const void> owner{};
};

// NOLINTEND(readability-redundant-member-init)

class GRAMFIT_API RowSource {
 public:
  /// Each call gives the next batch, or nothing at the end. Unless Options::threads is 1, the calls
  /// come from other threads, one at a time. It is destroyed when the scan ends, for any reason.
  using Reader = std::function<std::optional<Batch>()>;

  RowSource() = default;
  RowSource(const RowSource&) = delete;
  RowSource& operator=(const RowSource&) = delete;
  virtual ~RowSource();

  /// Starts again from the first row.
  virtual Reader scan() = 0;
};

GRAMFIT_API LeastSquaresFit least_squares(RowSource& rows, const Options& options = {});
GRAMFIT_API RidgeFit ridge(RowSource& rows, double lam = 1, const Options& options = {});
GRAMFIT_API RidgeFit ridge(RowSource& rows, std::span<const double> lam,
                           const Options& options = {});
GRAMFIT_API RidgeCVFit ridge_cv(RowSource& rows, const Search& search = {},
                                const Options& options = {});
GRAMFIT_API LassoFit lasso(RowSource& rows, double lam = 1, double l1_ratio = 1,
                           const Options& options = {});
GRAMFIT_API LassoFit lasso(RowSource& rows, std::span<const double> lam, double l1_ratio = 1,
                           const Options& options = {});
/// The method must be Validation::groups.
GRAMFIT_API LassoCVFit lasso_cv(RowSource& rows, const Search& search, double l1_ratio = 1,
                                const Options& options = {});
GRAMFIT_API Posterior bayes(RowSource& rows, const Prior& prior = {}, const Options& options = {});
GRAMFIT_API AdditiveFit additive(RowSource& rows, const Lams& lams = {},
                                 const Options& options = {});
GRAMFIT_API IvFit iv(RowSource& rows, const Basis& endogenous, const Basis& instruments,
                     const Options& options = {});
/// `separated` counts the rows in the order of the last scan.
GRAMFIT_API GlmFit glm(RowSource& rows, Family family, const GlmPenalty& penalty = {},
                       const Options& options = {});

namespace detail {

/// One run of an estimator whose rows are spread over machines in parts; see scan/gathering.hpp.
/// It throws PassEnd at the first pass that is not in the log.
class GRAMFIT_API SpreadRows : public RowSource {
 public:
  ~SpreadRows() override;

  Batch outline;  // It has the members, columns and types of all batches, and may have no rows.
  List log;       // What each earlier pass gathered from all the parts.
  /// If this is set, the run merges what was gathered from these, and scans nothing.
  std::optional<List> gathered;
  Index number = 0;  // Otherwise it scans this part of so many.
  Index parts = 1;
  Index first_row = 0;  // For messages, until a pass has counted the rows.
};

struct GRAMFIT_API PassEnd {
  Value gathered;
};

GRAMFIT_API Fit outline(RowSource& rows, const Search& search, const Options& options);
GRAMFIT_API RidgeCVFit ridge_cv_deferring_path(RowSource& rows, const Search& search,
                                               const Options& options);

}  // namespace detail
}  // namespace gramfit
