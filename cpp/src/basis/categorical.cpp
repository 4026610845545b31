// An indicator for each level of one column. A row has one non-zero at most, so it is a band of
// width 1.
#include <algorithm>

#include "basis/column_statistics.hpp"
#include "basis/term.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

class CategoricalTerm : public Term {
 public:
  /// `covers` says that every row fitted has one of the levels. A `reference` comes first among
  /// those that are learnt.
  CategoricalTerm(std::shared_ptr<const Levels> levels, bool drop_first, Unseen unseen, bool covers,
                  std::optional<Level> reference = {})
      : levels_(std::move(levels)),
        reference_(std::move(reference)),
        skipped_(drop_first ? 1 : 0),
        unseen_(unseen),
        covers_(covers) {}

  [[nodiscard]] std::string kind() const override { return "categorical"; }
  [[nodiscard]] Record arguments() const override {
    Record all = given();
    if (covers_ && unseen_ == Unseen::zero) all.push_back({"covers", {true}});
    return all;
  }
  [[nodiscard]] std::string identity() const override { return kind() + key_of({given()}); }

  [[nodiscard]] Learns learns() const override { return Learns::levels; }
  [[nodiscard]] bool one_for_each_input() const override { return true; }
  [[nodiscard]] std::shared_ptr<const Term> learn(ColumnStatistics& statistics,
                                                  const Indices& inputs) const override {
    const auto known = [&](const Level& level) { return levels_->find(level) >= 0; };
    const bool covers = !levels_ || unseen_ == Unseen::raise ||
                        (skipped_ == 0 && std::ranges::all_of(statistics.levels(inputs[0]), known));
    return std::make_shared<CategoricalTerm>(
        levels_ ? levels_ : std::make_shared<const Levels>(learnt_levels(statistics, inputs[0])),
        skipped_ > 0 && (levels_ || !statistics.keeps_first), unseen_, covers);
  }

  [[nodiscard]] Coding coding(Index /*input*/) const override {
    return {levels_.get(), unseen_ == Unseen::zero};
  }
  [[nodiscard]] std::optional<double> width(Index inputs) const override {
    if (!levels_ || inputs != 1)
      refuse("the stored state has a category with no levels; it is damaged");
    return count();
  }

  [[nodiscard]] std::string label(const Names& inputs) const override { return inputs[0]; }

  void name(const Names& inputs, Index width, Names& names) const override {
    for (Index j = 0; j < width; ++j)
      names.push_back(join(inputs[0], "[", level_text(levels_->list()[j + skipped_]), "]"));
  }

  [[nodiscard]] std::vector<Symbol> symbols(const Indices& inputs, Index width) const override {
    std::vector<Symbol> result(width);
    for (Index j = 0; j < width; ++j)
      result[j] = {join(input_symbol(inputs[0]), "=", level_key(levels_->list()[j + skipped_]))};
    return result;
  }

  [[nodiscard]] Indices stencil() const override {
    return first_indices(std::min<Index>(1, count()));
  }

  void evaluate_band(const TermInputs& x, const BandedRows& out) const override {
    const double* position = x.columns[0].hi;
    const auto skipped = static_cast<double>(skipped_);
    for (Index i = 0; i < out.rows; ++i) {
      const bool has_column = position[i] >= skipped;
      out.first[i] = has_column ? static_cast<std::int32_t>(position[i] - skipped) : 0;
      out.hi[i] = position[i] * 0 + (has_column ? 1.0 : 0.0);  // A NaN stays one.
    }
  }

  void add_unseen_squares(const TermInputs& x, double* squares) const override {
    for (Index i = 0; i < x.rows; ++i) squares[i] += x.columns[0].hi[i] < 0 ? 1 : 0;
  }

  double evaluate_row(const RowInputs& x, Index width, RowEntry* out) const override {
    const Index column = static_cast<Index>(x.values[0].hi) - skipped_;
    if (width > 0) out[0] = column >= 0 ? entry_of(column, 1.0) : entry_of(0, 0.0);
    return x.values[0].hi < 0 ? 1 : 0;
  }

  [[nodiscard]] bool is_indicator() const override { return true; }
  [[nodiscard]] bool sums_to_one() const override {
    return covers_ && skipped_ == 0 && count() > 0;
  }

 private:
  [[nodiscard]] Record given() const {
    Record all{{"levels", levels_ ? to_value(levels_->list()) : Value()},
               {"drop_first", {skipped_ > 0}},
               {"unseen", {std::string(unseen_ == Unseen::zero ? "zero" : "raise")}}};
    if (reference_) all.push_back({"reference", to_value(*reference_)});
    return all;
  }
  [[nodiscard]] std::vector<Level> learnt_levels(ColumnStatistics& statistics, Index column) const {
    std::vector<Level> all = statistics.levels(column);
    if (!reference_ || all.empty()) return all;
    if (const Index place = Levels(all).find(*reference_); place >= 0) {
      std::rotate(all.begin(), all.begin() + place, all.begin() + place + 1);
    } else if (!statistics.keeps_first) {  // Otherwise a later chunk may have it.
      Names choices;
      for (const Level& level : all) choices.push_back(level_text(level));
      refuse("ref is '", level_text(*reference_), "', which no row fitted has; choose from ",
             listing(choices));
    }
    return all;
  }
  [[nodiscard]] Index count() const { return std::max<Index>(0, levels_->size() - skipped_); }

  std::shared_ptr<const Levels> levels_;  // Null until they are learnt.
  std::optional<Level> reference_;
  Index skipped_;
  Unseen unseen_;
  bool covers_;
};

}  // namespace

Basis covering_categorical(std::vector<Level> levels, bool drop_first, Unseen unseen) {
  return basis_of(std::make_shared<CategoricalTerm>(
      std::make_shared<const Levels>(std::move(levels)), drop_first, unseen, true));
}

Basis categorical_from(Level reference, bool drop_first) {
  return basis_of(std::make_shared<CategoricalTerm>(nullptr, drop_first, Unseen::raise, true,
                                                    std::move(reference)));
}

}  // namespace detail

Basis Basis::categorical(std::vector<Level> levels, bool drop_first, Unseen unseen) {
  return Basis(std::make_shared<detail::CategoricalTerm>(
      levels.empty() ? nullptr : std::make_shared<const detail::Levels>(std::move(levels)),
      drop_first, unseen, unseen == Unseen::raise));
}

}  // namespace gramfit
