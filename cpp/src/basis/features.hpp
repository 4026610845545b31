// A basis bound to the columns of one X: where each term's inputs and columns lie, and what the
// terms say of Φ as a whole.
#pragma once

#include <map>

#include "basis/term.hpp"

namespace gramfit::detail {

/// Columns [first, first + count).
struct Span {
  Index first;
  Index count;
};

struct BoundTerm {
  std::shared_ptr<const Term> term;
  Indices inputs;     // Columns of X.
  Index first_input;  // Where they start in a list of all the terms' inputs.
  Span span;          // Columns of Φ.
  Indices stencil;

  /// These take the names of all columns of X.
  [[nodiscard]] Names own_names(const Names& all) const;
  [[nodiscard]] std::string label(const Names& all) const { return term->label(own_names(all)); }
  [[nodiscard]] bool allows_unseen() const;
  /// The terms that a product is made of, in the order of its inputs; or else this one.
  [[nodiscard]] std::vector<const BoundTerm*> leaves() const;
  /// Throws if one of the rows has a level that the term refuses.
  void require_seen(const Source& x, Rows rows) const;
};

class Features {
 public:
  /// What a user counts as one term. It is made of several only if they are shrunk together.
  struct Part {
    std::vector<BoundTerm> terms;
    Indices wholes;  // The number of the one among `terms()` that each lies in.
    Span span;
    Span penalties;

    [[nodiscard]] std::string label(const Names& all) const;
    [[nodiscard]] Indices inputs() const;
  };

  /// The basis must be placed, and have learnt all that it needs. Runs each custom term on the
  /// first rows of x, to learn its width.
  Features(const Basis& basis, const Source& x, std::shared_ptr<const Names> names = {});
  /// For a basis that has met data before.
  explicit Features(Layout layout);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] Index count() const { return count_; }
  /// Whether Φ is X itself. There are then no terms to list.
  [[nodiscard]] bool plain() const { return terms_.empty(); }
  [[nodiscard]] const std::vector<BoundTerm>& terms() const { return terms_; }
  /// The length of a list with a value for each input of each term.
  [[nodiscard]] Index input_count() const { return input_count_; }
  [[nodiscard]] bool thread_safe() const { return thread_safe_; }
  [[nodiscard]] bool has_constant_column() const;
  [[nodiscard]] Indices columns_read() const;
  [[nodiscard]] Names names(Names inputs) const;
  /// One for each column of X: these, or else those of the data, or else x0, x1, and so on.
  [[nodiscard]] Names input_names(Names given) const;
  [[nodiscard]] std::vector<Part> parts() const;
  /// The raw columns of one term. The layout then gives only the number of inputs.
  [[nodiscard]] Features only(const Part& part) const;
  /// Some of the terms, none of them shrunk, about the same origin.
  [[nodiscard]] Features of_terms(const Indices& chosen) const;
  /// The columns of all terms but one, which keeps its place with none. The layout stays as it was.
  [[nodiscard]] Features without(Index term) const;

  /// The same terms with other levels, which is all that `basis` may differ in.
  [[nodiscard]] Features regrown(const Basis& basis) const;
  /// For each column, the same one among those of `other`, or −1. One must be the other regrown.
  [[nodiscard]] Indices places_in(const Features& other) const;

  /// The same terms about another origin, which is empty for the raw columns.
  [[nodiscard]] Features about(std::vector<double> origin) const;
  [[nodiscard]] bool raw() const { return layout_.origin.empty(); }
  [[nodiscard]] const double* origin_of(const BoundTerm& bound) const {
    return raw() ? nullptr : &layout_.origin[bound.first_input];
  }
  /// For each input of each term: see Term::origin_power(). It is 0 where the origin cannot move.
  [[nodiscard]] std::vector<int> origin_powers() const;
  [[nodiscard]] bool has_moved_product() const;
  /// The columns about the origin of `other`, from those about this one.
  [[nodiscard]] AffineMap map_to(const Features& other) const;

  /// Those of all terms; see Term.
  [[nodiscard]] std::vector<Symbol> symbols() const;
  [[nodiscard]] std::vector<Margin> margins() const;
  [[nodiscard]] Indices zero_columns() const;
  /// Each column of the result gives a column of ones, as Φ times it.
  [[nodiscard]] MatD constant_combinations() const;
  /// Each term's sensitivity, from a summary of all columns and inputs. Its `origin` is not read.
  [[nodiscard]] VecD sensitivity(const TermSummary& all) const;
  /// The terms' own penalties, in order. That of `shrunk` follows those of the terms within it.
  [[nodiscard]] Index penalties() const;
  /// `replaced` has that of some terms, by their numbers.
  [[nodiscard]] Smoothing smoothing(Runtime& runtime,
                                    const std::map<Index, Smoothing>& replaced = {}) const;
  /// Whether a term, or a factor of it, is shrunk.
  [[nodiscard]] bool is_shrunk(Index term) const;
  /// The label of the first term that has one.
  [[nodiscard]] std::string penalised_term() const;

  /// Throws for a row of x at which the given feature is not finite, naming the cause.
  [[noreturn]] void blame(const Source& x, Index row, Index feature) const;

 private:
  using WidthOf = std::function<double(const Term&, const Indices& inputs)>;

  /// A factor of a product.
  Features(const Basis& basis, Index inputs, const WidthOf& width_of);
  void bind(const WidthOf& width_of);
  void append(const Basis& basis, const WidthOf& width_of);

  Layout layout_;
  std::vector<BoundTerm> terms_;
  std::vector<Span> shrunk_;  // Runs of `terms_`, each after those that lie within it.
  Index count_ = 0;
  Index input_count_ = 0;
  bool thread_safe_ = true;
};

}  // namespace gramfit::detail
