// One summand of a Basis. A term states its structure, and the rest of the library asks instead of
// guessing from the numbers. To add one, derive from Term in a file of its own and define its
// factory in Basis there.
#pragma once

#include <gramfit/basis.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "algebra/sparse.hpp"
#include "basis/smoothing.hpp"
#include "data/archive.hpp"
#include "data/levels.hpp"
#include "runtime/buffer.hpp"

namespace gramfit::detail {

/// A block of a term's inputs. They have low parts if the data or the pass has.
struct TermInputs {
  std::span<const Columns> columns;
  Index rows;            // Before padding.
  const double* origin;  // One value for each input, or null for zeros.
  Buffer<double>& scratch;
};

/// One row of a term's inputs.
struct RowInputs {
  [[nodiscard]] RowInputs from(Index first, Index length) const {
    return {values + first, length, origin != nullptr ? origin + first : nullptr, extended};
  }

  const Dd* values;
  Index count;
  const double* origin;  // As in TermInputs.
  bool extended;         // Whether the result needs low parts.
};

/// One row has always so many entries. Making them takes room for so many.
struct RowShape {
  Index entries;
  Index room;
};

/// What the sums say of a term's columns and inputs. Norms are weighted, and in the data's units.
struct TermSummary {
  VecD norm;  // Of each column, as the solver sees it: centred if there is an intercept.
  VecD size;  // The same before centring.
  VecD mean;
  double root_weight;
  /// A typical |x| of each input. It is 0 for integers, which have no rounding error.
  VecD magnitude;
  const double* origin;
};

/// A function of a row, as a sorted list of factors. The empty one is 1. Columns with the same
/// symbol are the same, whichever terms they belong to.
using Symbol = std::vector<std::string>;

/// Some columns that add up to a symbol in every row.
struct Margin {
  Symbol symbol;
  Indices columns;
};

class ColumnStatistics;
class Features;

/// What a term asks of the data. Levels can be gathered chunk by chunk, and values cannot.
enum class Learns : std::uint8_t { nothing, levels, values };

class Term {
 public:
  Term() = default;
  Term(const Term&) = delete;
  Term& operator=(const Term&) = delete;
  virtual ~Term() = default;

  /// What basis_of() makes it from; see description.cpp.
  [[nodiscard]] virtual std::string kind() const = 0;
  [[nodiscard]] virtual Record arguments() const { return {}; }
  /// Two terms are the same if this is.
  [[nodiscard]] virtual std::string identity() const { return kind() + key_of({arguments()}); }

  // What it leaves to the data.

  [[nodiscard]] virtual Learns learns() const { return Learns::nothing; }
  /// The term with that filled in, for these columns of X.
  [[nodiscard]] virtual std::shared_ptr<const Term> learn(ColumnStatistics& /*statistics*/,
                                                          const Indices& /*inputs*/) const {
    return nullptr;
  }
  /// Whether on several columns it stands for a sum, of one term for each.
  [[nodiscard]] virtual bool one_for_each_input() const { return false; }

  // Its columns.

  /// Throws unless it can take this many inputs.
  virtual void require_inputs(Index /*count*/) const {}
  [[nodiscard]] virtual bool reads_inputs() const { return true; }
  /// An input that is a category reaches the term as the positions of its levels.
  [[nodiscard]] virtual Coding coding(Index /*input*/) const { return {}; }
  /// Their number, which may exceed any integer. Unset if only `probe_width` can tell.
  [[nodiscard]] virtual std::optional<double> width(Index inputs) const = 0;
  [[nodiscard]] virtual Index probe_width(const Source& /*inputs*/) const { return 0; }
  /// What names call its functions.
  [[nodiscard]] virtual std::string function_name() const { return kind(); }
  /// Appends a name for each. By default they are numbered: kind0(x), kind1(x), and so on.
  virtual void name(const Names& inputs, Index width, Names& names) const;
  /// A name for the term itself: by default, kind(x).
  [[nodiscard]] virtual std::string label(const Names& inputs) const;
  /// Writes them all. A term with a stencil need not override this.
  virtual void evaluate(const TermInputs& x, const Columns& out) const;
  [[nodiscard]] virtual bool thread_safe() const { return true; }
  /// May throw a better error than "overflow" for a value that is not finite at finite inputs.
  virtual void blame(Index /*row*/, Index /*column*/) const {}

  /// Whether it has no column for some combinations of its levels, which then count as unseen.
  [[nodiscard]] virtual bool omits_cells() const { return false; }
  /// Adds each row's sum of squares in the columns that its unseen levels would have had.
  virtual void add_unseen_squares(const TermInputs& /*x*/, double* /*squares*/) const {}

  // One row on its own.

  [[nodiscard]] virtual RowShape row_shape(Index width) const;
  /// Writes its entries, and returns what add_unseen_squares() would add. It must neither allocate
  /// nor throw. By default, which suits only a term that is never saved, they are NaN.
  virtual double evaluate_row(const RowInputs& x, Index width, RowEntry* out) const;
  /// If its columns are the splines of its input less an origin: their table, and that origin.
  [[nodiscard]] virtual std::optional<std::pair<SplineTable, double>> splines() const {
    return std::nullopt;
  }

  // Their storage.

  /// Whether the columns are the inputs themselves, which a pass then reads without the term.
  [[nodiscard]] virtual bool copies_inputs() const { return false; }
  /// For banded storage: where a row's non-zeros lie, counted from its first. Empty for dense.
  [[nodiscard]] virtual Indices stencil() const { return {}; }
  virtual void evaluate_band(const TermInputs& /*x*/, const BandedRows& /*out*/) const {}

  // Their conditioning and uncertainty.

  /// If positive, the term works about an origin, and an offset of c for a spread of s would
  /// otherwise cost it a factor of (c/s) to this power. Its first columns are then x − origin.
  [[nodiscard]] virtual int origin_power() const { return 0; }
  /// Appends the entries that give its columns about the origin − `step` from those about the
  /// origin, and sets their constants. Its columns start at `first`.
  virtual void translate(const VecDd& /*step*/, Index /*first*/, std::vector<Entry>& /*entries*/,
                         VecDd& /*constant*/) const {}
  /// Whether every value is 0 or 1, and so has no rounding error.
  [[nodiscard]] virtual bool is_indicator() const { return false; }
  /// How many more roundings a value has in double than in double-double.
  [[nodiscard]] virtual int roundings() const { return 0; }
  /// Whether `sensitivity` needs the size of the inputs, and not only whether they are integers.
  [[nodiscard]] virtual bool needs_magnitude() const { return false; }
  /// For each column, the norm of |φ| + |x|·|∂φ/∂x|, without the second part for integers. Times
  /// the unit roundoff, that is how far the rounding of the inputs leaves the column in doubt.
  [[nodiscard]] virtual VecD sensitivity(const TermSummary& summary) const { return summary.size; }

  // The dependence that it implies, and its penalties.

  /// Whether its columns add up to 1 in every row.
  [[nodiscard]] virtual bool sums_to_one() const { return false; }
  /// All such sums. By default that is the one above, if it holds.
  [[nodiscard]] virtual std::vector<Margin> margins(Index width) const;
  /// One for each column, on these columns of X. By default no other kind of term shares them.
  [[nodiscard]] virtual std::vector<Symbol> symbols(const Indices& inputs, Index width) const;
  /// The columns that are zero whatever the inputs.
  [[nodiscard]] virtual Indices zero_columns() const { return {}; }
  /// How many penalties it has of its own, and what they are.
  [[nodiscard]] virtual Index penalties() const { return 0; }
  [[nodiscard]] virtual Smoothing smoothing(Index width, Runtime& /*runtime*/) const {
    return {{}, MatD(width, 0)};
  }
  /// The two factors of a product.
  [[nodiscard]] virtual std::vector<const Features*> factors() const { return {}; }
  [[nodiscard]] bool is_product() const { return !factors().empty(); }
  /// That of a smooth which has one, as in ColumnStatistics::exact_range().
  [[nodiscard]] virtual std::optional<std::array<double, 3>> range() const { return std::nullopt; }
  /// Whether it is a smooth, or has one as a factor.
  [[nodiscard]] virtual bool is_smooth() const { return false; }
};

/// A term that has no columns until the values of the data have turned it into another.
class PendingTerm : public Term {
 public:
  [[nodiscard]] Learns learns() const override { return Learns::values; }
  [[nodiscard]] std::optional<double> width(Index inputs) const override;
};

/// One choice of columns, among those that the choices around it leave.
struct Placement {
  enum class Kind : std::uint8_t {
    on,
    rest,     // All but those that have another role. If there are none, this is no choice.
    matched,  // By name, unless none of the names is there.
  };
  Kind kind;
  std::vector<Column> columns;
};

/// A term and the columns of X that it reads; or else a product of two factors, or one that is
/// shrunk.
// NOLINTBEGIN(readability-redundant-member-init)
struct PlacedTerm {
  std::shared_ptr<const Term> term;
  std::vector<Placement> placements{};  // The innermost first.
  std::optional<Indices> columns{};     // What place() made of those. Unset means all.
  std::vector<Basis> factors{};
  Indices cells{};  // The only columns that a product of categories has, in order. Empty for all.
  bool reversed = false;  // Names give a product's right factor first, so its first runs fastest.
  // NOLINTEND(readability-redundant-member-init)

  /// The columns that it reads from an X of this many. Throws if they do not suit it.
  [[nodiscard]] Indices inputs(Index available) const;
};

/// Calls visit(placed) for each term in order, those within products too.
void for_each_term(const Basis& basis, const std::function<void(const PlacedTerm&)>& visit);
/// The basis with each such term replaced by a sum of others.
Basis replace_terms(const Basis& basis,
                    const std::function<std::vector<PlacedTerm>(const PlacedTerm&)>& replace);

/// The basis with a column for every cell of each product.
Basis with_all_cells(const Basis& basis);

/// Whether some term has a penalty of its own.
bool has_penalties(const Basis& basis);

/// The columns that a basis reads from an X of this many, in rising order.
Indices columns_read(const Basis& basis, Index available);

/// The term behind a basis that has none.
std::shared_ptr<const Term> linear_term();
/// The same, described as a polynomial.
std::shared_ptr<const Term> first_degree_term();
/// A smooth with the range that ColumnStatistics::exact_range gave. Its knots are measured from the
/// same origin, or are empty for equal cells.
Basis ranged_smooth(Index k, int degree, int order, const std::array<double, 3>& range,
                    const std::vector<double>& knots);
/// A category of which every row fitted had one of the levels.
Basis covering_categorical(std::vector<Level> levels, bool drop_first, Unseen unseen);
/// A category that learns its levels, and puts this one first.
Basis categorical_from(Level reference, bool drop_first);
Basis basis_of(std::shared_ptr<const Term> term);

/// Memory for a band of `count` values in each of `rows` rows.
class BandStorage {
 public:
  /// The stencil must outlive the result. Low parts start as zeros.
  BandedRows lay_out(const Indices& stencil, Index rows, bool extended);
  static Index stride_for(Index count) { return count == 1 ? 1 : round_up(count, kBandPad); }

 private:
  Buffer<std::int32_t> first_;
  Buffer<double> values_;
};

/// One value, padded as the kernels read it.
struct PaddedValue {
  explicit PaddedValue(Dd value = {}) : hi{value.hi}, lo{value.lo} {}
  Columns column() { return {hi.data(), lo.data(), kPad, kPad, 1}; }

  std::array<double, kPad> hi;
  std::array<double, kPad> lo;
};

inline RowEntry entry_of(Index column, Dd value) { return {column, value.hi, value.lo}; }
/// Their product, in a column of its own.
inline RowEntry entry_product(Index column, const RowEntry& a, const RowEntry& b, bool extended) {
  return entry_of(column, extended ? Dd(a.hi, a.lo) * Dd(b.hi, b.lo) : Dd(a.hi * b.hi));
}

// Checks that the terms share.

void require_positive(const char* name, double value);
void require_at_least(const char* name, Index value, Index least);
void require_one_input(const char* kind, Index count);
/// Row by row. Throws if there is none, or one is not finite.
std::vector<double> read_points(const View& points, const char* name);
/// The symbol of one column of X.
std::string input_symbol(Index column);
/// The inputs' names as the arguments of a function.
std::string argument_list(const Names& inputs);

}  // namespace gramfit::detail
