// Basis functions: the map from a row x of D inputs to a row φ(x) of M features.
//
// Ownership: a Basis is a value that owns its parameters.
// Exceptions: impossible parameters throw std::invalid_argument when the basis is made, and
// impossible columns when it meets data. Too many features throw TooLarge.
// Threads: a Basis never changes, so threads may share one.
#pragma once

#include <array>
#include <functional>
#include <gramfit/data.hpp>
#include <gramfit/value.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace gramfit {

namespace detail {
class Term;
struct PlacedTerm;
}  // namespace detail

/// What a category makes of a level that it does not have.
enum class Unseen : std::uint8_t { raise, zero };

/// How the data places knots: evenly from its least value to its greatest, or at its quantiles.
enum class Knots : std::uint8_t { uniform, quantile };

/// A column of X: its position, which counts from the end if it is negative, or one of Data::names.
/// The name `a` also stands for the columns `a[0]`, `a[1]`, and so on.
using Column = std::variant<Index, std::string>;

class GRAMFIT_API Basis {
 public:
  /// Maps n × D inputs to n × M features. It must be pure, and treat each row on its own: it sees
  /// blocks of any size, in any order, some more than once. What it throws reaches the caller.
  using Function = std::function<Matrix(const Matrix&)>;

  /// The inputs themselves.
  Basis() = default;

  static Basis linear();
  /// One column of ones.
  static Basis constant();
  /// All monomials of total degree 1 to `degree`: x0, x1, x0², x0·x1, x1², ...
  static Basis polynomial(int degree);
  /// exp(−‖x − c‖² / (2·width²)) for each row c of the C × D matrix `centers`.
  static Basis gaussian(const View& centers, double width);
  /// The same with the width left to the data: about the distance between neighbouring centres.
  static Basis gaussian(const View& centers);
  /// With `count` centres that k-means finds in a sample of the rows, or fewer if it has fewer
  /// distinct ones. How they are chosen may change between releases.
  static Basis gaussian_centers(Index count, std::optional<double> width = {},
                                std::uint64_t seed = 0);
  /// 1 / (1 + exp(−(x − c) / width)) of one column, for each centre.
  static Basis sigmoid(const std::vector<double>& centers, double width);
  /// sin and cos of 2πkx / period of one column, interleaved, for k = 1 … harmonics.
  static Basis fourier(double period, int harmonics);
  /// knots.size() + degree − 1 B-splines of one column. They go on as lines outside the knots.
  /// Each repeat of a knot takes away one continuous derivative there.
  static Basis bspline(const std::vector<double>& knots, int degree = 3);
  /// With `count` knots from the rows fitted, ends included. Quantiles that tie are one knot.
  static Basis bspline_knots(Knots placement, Index count, int degree = 3);
  /// A P-spline of each column: k B-splines on equal cells from its least value to its greatest,
  /// over a range, or around a period, with a penalty on their coefficients' differences of this
  /// order. With none of those three, the data place the knots and choose their number. Only
  /// `additive` applies a term's own penalty, and the other estimators refuse it.
  static Basis smooth(std::optional<Index> k = {}, int degree = 3, int order = 2,
                      std::optional<double> period = {},
                      std::optional<std::pair<double, double>> range = {});
  /// An indicator for each level of each column, which holds numbers or has a Dictionary. With no
  /// levels given, they are those of the rows fitted. `drop_first` leaves out the first indicator.
  static Basis categorical(std::vector<Level> levels = {}, bool drop_first = false,
                           Unseen unseen = Unseen::raise);
  /// Unless `thread_safe`, the function runs on the calling thread only. Two custom bases count as
  /// the same if their names are.
  static Basis custom(Function function, std::string name, bool thread_safe = false);

  /// This basis, applied to the given columns of X.
  [[nodiscard]] Basis on(const std::vector<Column>& columns) const;
  template <class T>
  [[nodiscard]] Basis on(const std::vector<T>& columns) const {
    return on(std::vector<Column>(columns.begin(), columns.end()));
  }
  /// All of this as one term, with a penalty on ‖w‖² that has a λ of its own: a random effect.
  [[nodiscard]] Basis shrunk() const;
  /// The features of both, side by side.
  Basis operator+(const Basis& right) const;
  /// The same in place, so that a sum of many takes linear time.
  Basis& operator+=(const Basis& right);
  /// Every product of a feature of this and one of `right`, with this one's index running slowest.
  /// It stays as sparse as its factors, of which one that is a sum counts as dense.
  Basis operator*(const Basis& right) const;
  bool operator==(const Basis& other) const;

  /// Φ itself, N × M. The estimators never need it. What the basis leaves to the data
  /// is learnt from this x. `cancel` is as in Options.
  Matrix operator()(const Data& x, const std::function<bool()>& cancel = {}) const;

  // The rest is not part of the interface.

  explicit Basis(std::vector<std::shared_ptr<const detail::PlacedTerm>> terms)
      : terms_(std::move(terms)) {}
  [[nodiscard]] const std::vector<std::shared_ptr<const detail::PlacedTerm>>& terms() const {
    return terms_;
  }

 private:
  explicit Basis(std::shared_ptr<const detail::Term> term);

  std::vector<std::shared_ptr<const detail::PlacedTerm>> terms_;  // None means linear.
};

namespace detail {

/// The names of the columns of X, or none.
using Names = std::vector<std::string>;

/// A basis that has met data.
struct Layout {
  Basis basis;
  Index inputs = 0;
  std::vector<Index> widths;  // Of each term or factor; a custom one must be run to find its own.
  /// The point about which the terms work: a value for each input of each term, or empty for zeros.
  std::vector<double> origin;
  std::shared_ptr<const Names> names;  // Null if the columns had none.
};

/// A record of the `kind` of basis and its arguments, which hold all that it has learnt.
GRAMFIT_API Value describe(const Basis& basis);
GRAMFIT_API Basis basis_of(const Value& description);

/// One term of a basis, with the columns that it reads.
struct Leaf {
  Basis term;
  std::vector<Index> inputs;
  bool category = false;
};
/// Those of the terms within products too, for an X of so many columns.
GRAMFIT_API std::vector<Leaf> leaves(const Basis& basis, const Names& names, Index inputs);

/// The basis with each term that is not yet placed on these columns.
GRAMFIT_API Basis pinned(const Basis& basis, const std::vector<Column>& columns);
/// Whether it finds some column of X by its position.
GRAMFIT_API bool counts_columns(const Basis& basis);
GRAMFIT_API bool has_categories(const Basis& basis);

}  // namespace detail
}  // namespace gramfit
