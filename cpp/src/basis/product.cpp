#include "basis/product.hpp"

#include <array>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

TermInputs inputs_from(Index first, Index count, const TermInputs& x) {
  return {x.columns.subspan(first, count), x.rows, x.origin != nullptr ? x.origin + first : nullptr,
          x.scratch};
}

TermInputs inputs_of(const BoundTerm& bound, const TermInputs& x) {
  return inputs_from(bound.first_input, std::ssize(bound.inputs), x);
}

bool is_banded(const Features& factor) {
  return factor.terms().size() == 1 && !factor.terms()[0].stencil.empty();
}

Indices stencil_of(const Features& factor) {
  return is_banded(factor) ? factor.terms()[0].stencil : first_indices(factor.count());
}

// The non-zeros of one factor in a block, whatever its storage.
class FactorValues {
 public:
  FactorValues(const Features& factor, const TermInputs& x, Index rows, bool extended) {
    if (is_banded(factor)) {
      const BoundTerm& bound = factor.terms()[0];
      const BandedRows band = band_.lay_out(bound.stencil, rows, extended);
      bound.term->evaluate_band(inputs_of(bound, x), band);
      values_ = {band.hi, band.lo, 1, rows, band.count};
      row_step_ = band.stride;
      first_ = band.first;
      return;
    }
    values_ = lay_out(dense_, padded_columns(rows), factor.count(), extended);
    for (const BoundTerm& bound : factor.terms()) {
      if (bound.span.count > 0)
        bound.term->evaluate(inputs_of(bound, x),
                             columns(values_, bound.span.first, bound.span.count));
    }
  }

  [[nodiscard]] Index count() const { return values_.cols; }
  [[nodiscard]] std::int32_t first(Index i) const { return first_ != nullptr ? first_[i] : 0; }
  [[nodiscard]] double high(Index i, Index r) const { return values_.hi[at(i, r)]; }
  [[nodiscard]] Dd exact(Index i, Index r) const { return {high(i, r), values_.lo[at(i, r)]}; }
  /// For a dense factor.
  [[nodiscard]] Columns column(Index r) const { return columns(values_, r); }

 private:
  [[nodiscard]] Index at(Index i, Index r) const { return i * row_step_ + r * values_.stride; }

  BandStorage band_;
  Buffer<double> dense_;
  Columns values_{};
  Index row_step_ = 1;
  const std::int32_t* first_ = nullptr;
};

// One row of a factor.
class FactorRow {
 public:
  explicit FactorRow(const Features& factor) {
    for (const BoundTerm& bound : factor.terms()) {
      const RowShape own = bound.term->row_shape(bound.span.count);
      shape = {shape.entries + own.entries, std::max(shape.room, shape.entries + own.room)};
      entries_.push_back(own.entries);
    }
  }

  /// Returns its sum of squares: in its columns, and in those of its unseen levels.
  std::array<double, 2> evaluate(const Features& factor, const RowInputs& x, RowEntry* out) const {
    std::array<double, 2> squares{};
    for (std::size_t t = 0; t < entries_.size(); ++t) {
      const BoundTerm& bound = factor.terms()[t];
      squares[1] += bound.term->evaluate_row(x.from(bound.first_input, std::ssize(bound.inputs)),
                                             bound.span.count, out);
      for (const RowEntry* end = out + entries_[t]; out < end; ++out) {
        out->column += bound.span.first;
        squares[0] += out->hi * out->hi;
      }
    }
    return squares;
  }

  RowShape shape{0, 0};

 private:
  Indices entries_;
};

class ProductTerm : public Term {
 public:
  ProductTerm(Features left, Features right, bool reversed)
      : left_(std::move(left)),
        right_(std::move(right)),
        left_row_(left_),
        right_row_(right_),
        reversed_(reversed) {
    for (const Features* factor : {&left_, &right_}) {
      for (const BoundTerm& bound : factor->terms()) {
        for (Index i = 0; i < std::ssize(bound.inputs); ++i)
          codings_.push_back(bound.term->coding(i));
        indicator_ = indicator_ && bound.term->is_indicator();
        omits_ = omits_ || bound.term->omits_cells();
        smooth_ = smooth_ || bound.term->is_smooth();
        roundings_ = std::max(roundings_, bound.term->roundings() + 1);
      }
    }
  }

  [[nodiscard]] std::string kind() const override { return "product"; }
  [[nodiscard]] Coding coding(Index input) const override { return codings_[input]; }
  [[nodiscard]] std::optional<double> width(Index /*inputs*/) const override {
    return cells(left_.count(), right_.count());
  }
  [[nodiscard]] bool thread_safe() const override {
    return left_.thread_safe() && right_.thread_safe();
  }

  [[nodiscard]] std::string label(const Names& inputs) const override {
    const auto label_of = [all = by_column(inputs)](const Features& factor) {
      const std::vector<Features::Part> parts = factor.parts();
      std::string sum;
      for (const Features::Part& part : parts)
        sum += join(sum.empty() ? "" : " + ", part.label(all));
      return parts.size() > 1 || parts[0].terms.size() > 1 ? join("(", sum, ")") : sum;
    };
    return joined(label_of(left_), label_of(right_));
  }

  void name(const Names& inputs, Index /*width*/, Names& names) const override {
    const Names all = by_column(inputs);
    const Names inner = right_.names(all);
    for (const std::string& a : left_.names(all)) {
      for (const std::string& b : inner) names.push_back(joined(a, b));
    }
  }

  [[nodiscard]] Indices stencil() const override {
    if (!is_banded(left_) && !is_banded(right_)) return {};
    Indices offsets;
    const Indices inner = stencil_of(right_);
    for (const Index a : stencil_of(left_)) {
      for (const Index b : inner) offsets.push_back(column(a, b));
    }
    return offsets;
  }

  void evaluate(const TermInputs& x, const Columns& out) const override {
    if (is_banded(left_) || is_banded(right_)) return Term::evaluate(x, out);
    const FactorValues a(left_, x, out.rows, out.lo != nullptr);
    const FactorValues b(right_, right_inputs(x), out.rows, out.lo != nullptr);
    for (Index r = 0; r < a.count(); ++r) {
      for (Index s = 0; s < b.count(); ++s)
        kernels().bases.multiply(a.column(r), b.column(s), columns(out, column(r, s)));
    }
  }

  void evaluate_band(const TermInputs& x, const BandedRows& out) const override {
    const FactorValues a(left_, x, out.rows, out.lo != nullptr);
    const FactorValues b(right_, right_inputs(x), out.rows, out.lo != nullptr);
    if (out.stride > out.count) std::fill_n(out.hi, out.rows * out.stride, 0.0);
    for (Index i = 0; i < out.rows; ++i)
      out.first[i] = static_cast<std::int32_t>(column(a.first(i), b.first(i)));
    for (Index r = 0; r < a.count(); ++r) {
      for (Index s = 0; s < b.count(); ++s) {
        const Index place = r * b.count() + s;
        for (Index i = 0; i < out.rows && out.lo == nullptr; ++i)
          out.hi[i * out.stride + place] = a.high(i, r) * b.high(i, s);
        for (Index i = 0; i < out.rows && out.lo != nullptr; ++i) {
          const Dd value = a.exact(i, r) * b.exact(i, s);
          out.hi[i * out.stride + place] = value.hi;
          out.lo[i * out.stride + place] = value.lo;
        }
      }
    }
  }

  void add_unseen_squares(const TermInputs& x, double* squares) const override {
    const auto [known_a, unseen_a] = squares_of(left_, x);
    const auto [known_b, unseen_b] = squares_of(right_, right_inputs(x));
    Eigen::Map<VecD>(squares, x.rows) +=
        unseen_a.cwiseProduct(known_b + unseen_b) + known_a.cwiseProduct(unseen_b);
  }

  [[nodiscard]] RowShape row_shape(Index /*width*/) const override {
    const Index entries = left_row_.shape.entries * right_row_.shape.entries;
    return {entries, entries + left_row_.shape.room + right_row_.shape.room};
  }

  double evaluate_row(const RowInputs& x, Index /*width*/, RowEntry* out) const override {
    const std::span a(out + left_row_.shape.entries * right_row_.shape.entries,
                      left_row_.shape.entries);
    const std::span b(a.data() + a.size(), right_row_.shape.entries);
    const auto [known_a, unseen_a] = left_row_.evaluate(left_, x, a.data());
    const auto [known_b, unseen_b] =
        right_row_.evaluate(right_, x.from(left_.input_count(), right_.input_count()), b.data());
    for (const RowEntry& outer : a) {
      for (const RowEntry& inner : b)
        *out++ = entry_product(column(outer.column, inner.column), outer, inner, x.extended);
    }
    return unseen_a + unseen_b > 0 ? unseen_a * (known_b + unseen_b) + known_a * unseen_b : 0.0;
  }

  [[nodiscard]] bool is_indicator() const override { return indicator_; }
  [[nodiscard]] bool omits_cells() const override { return omits_; }
  [[nodiscard]] int roundings() const override { return roundings_; }

  [[nodiscard]] bool sums_to_one() const override {
    const auto whole = [](const Features& factor) {
      return factor.terms().size() == 1 && factor.terms()[0].term->sums_to_one();
    };
    return whole(left_) && whole(right_);
  }

  // A sum of one factor's columns goes with each sum, and each single column, of the other.
  [[nodiscard]] std::vector<Margin> margins(Index /*width*/) const override {
    std::vector<Margin> result;
    const auto add = [&](const std::vector<Margin>& outer, const std::vector<Margin>& inner) {
      for (const Margin& a : outer) {
        for (const Margin& b : inner) {
          Margin& both = result.emplace_back(Margin{times(a.symbol, b.symbol), {}});
          for (const Index i : a.columns) {
            for (const Index j : b.columns) both.columns.push_back(column(i, j));
          }
        }
      }
    };
    const std::vector<Margin> outer = left_.margins();
    const std::vector<Margin> inner = right_.margins();
    add(outer, inner);
    if (!outer.empty()) add(outer, singles(right_));
    if (!inner.empty()) add(singles(left_), inner);
    return result;
  }

  [[nodiscard]] std::vector<Symbol> symbols(const Indices& /*inputs*/,
                                            Index /*width*/) const override {
    std::vector<Symbol> result;
    const std::vector<Symbol> inner = right_.symbols();
    for (const Symbol& a : left_.symbols()) {
      for (const Symbol& b : inner) result.push_back(times(a, b));
    }
    return result;
  }

  [[nodiscard]] Indices zero_columns() const override {
    Indices zero;
    for (const Index i : left_.zero_columns()) {
      for (Index j = 0; j < right_.count(); ++j) zero.push_back(column(i, j));
    }
    for (const Index j : right_.zero_columns()) {
      for (Index i = 0; i < left_.count(); ++i) zero.push_back(column(i, j));
    }
    return zero;
  }

  [[nodiscard]] Index penalties() const override { return left_.penalties() + right_.penalties(); }

  [[nodiscard]] Smoothing smoothing(Index /*width*/, Runtime& runtime) const override {
    return product_smoothing(left_.smoothing(runtime), right_.smoothing(runtime));
  }

  [[nodiscard]] std::vector<const Features*> factors() const override { return {&left_, &right_}; }
  [[nodiscard]] bool is_smooth() const override { return smooth_; }

 protected:
  [[nodiscard]] Index column(Index i, Index j) const { return i * right_.count() + j; }

  [[nodiscard]] std::string joined(const std::string& outer, const std::string& inner) const {
    return reversed_ ? join(inner, ":", outer) : join(outer, ":", inner);
  }

  [[nodiscard]] TermInputs right_inputs(const TermInputs& x) const {
    return inputs_from(left_.input_count(), right_.input_count(), x);
  }

  // The names of the inputs, at their places among the columns of X.
  [[nodiscard]] Names by_column(const Names& inputs) const {
    Names all(left_.layout().inputs);
    auto next = inputs.begin();
    for (const Features* factor : {&left_, &right_}) {
      for (const BoundTerm& bound : factor->terms()) {
        for (const Index j : bound.inputs) all[j] = *next++;
      }
    }
    return all;
  }

  static Symbol times(const Symbol& a, const Symbol& b) {
    Symbol both;
    std::ranges::merge(a, b, std::back_inserter(both));
    return both;
  }

  static std::vector<Margin> singles(const Features& factor) {
    std::vector<Margin> result;
    for (Symbol& symbol : factor.symbols())
      result.push_back({std::move(symbol), {std::ssize(result)}});
    return result;
  }

  // Each row's sum of squares: in the factor's columns, and in those of its unseen levels.
  static std::array<VecD, 2> squares_of(const Features& factor, const TermInputs& x) {
    std::array<VecD, 2> result{VecD::Zero(x.rows), VecD::Zero(x.rows)};
    const FactorValues values(factor, x, round_up(x.rows, kPad), false);
    for (Index r = 0; r < values.count(); ++r) {
      for (Index i = 0; i < x.rows; ++i) result[0][i] += values.high(i, r) * values.high(i, r);
    }
    for (const BoundTerm& bound : factor.terms())
      bound.term->add_unseen_squares(inputs_of(bound, x), result[1].data());
    return result;
  }

  Features left_;
  Features right_;

 private:
  FactorRow left_row_;
  FactorRow right_row_;
  bool reversed_;
  std::vector<Coding> codings_;
  bool indicator_ = true;
  bool omits_ = false;
  bool smooth_ = false;
  int roundings_ = 0;
};

// A product of two sets of indicators that has columns for only some of its cells. A row in any
// other cell is one of an unseen level.
class CellsTerm : public ProductTerm {
 public:
  CellsTerm(Features left, Features right, const PlacedTerm& placed)
      : ProductTerm(std::move(left), std::move(right), placed.reversed), kept_(placed.cells) {
    const auto unordered = std::ranges::adjacent_find(kept_, std::greater_equal());
    if (!is_category(left_) || !is_category(right_) || kept_.empty() || kept_[0] < 0 ||
        unordered != kept_.end() || kept_.back() / right_.count() >= left_.count())
      refuse("the stored state has cells that its product has not; it is damaged");
  }

  [[nodiscard]] std::optional<double> width(Index /*inputs*/) const override {
    return kept_.size();
  }
  void name(const Names& inputs, Index /*width*/, Names& names) const override {
    const Names outer = left_.names(by_column(inputs));
    const Names inner = right_.names(by_column(inputs));
    for (const Index cell : kept_)
      names.push_back(joined(outer[cell / right_.count()], inner[cell % right_.count()]));
  }
  [[nodiscard]] std::vector<Symbol> symbols(const Indices& /*inputs*/,
                                            Index /*width*/) const override {
    const std::vector<Symbol> outer = left_.symbols();
    const std::vector<Symbol> inner = right_.symbols();
    std::vector<Symbol> result;
    result.reserve(kept_.size());
    for (const Index cell : kept_)
      result.push_back(times(outer[cell / right_.count()], inner[cell % right_.count()]));
    return result;
  }

  void evaluate_band(const TermInputs& x, const BandedRows& out) const override {
    const FactorValues a(left_, x, out.rows, false);
    const FactorValues b(right_, right_inputs(x), out.rows, false);
    for (Index i = 0; i < out.rows; ++i) {
      const Index place = find(column(a.first(i), b.first(i)));
      out.first[i] = static_cast<std::int32_t>(std::max<Index>(place, 0));
      out.hi[i] = a.high(i, 0) * b.high(i, 0) * (place >= 0 ? 1 : 0);
    }
  }
  void add_unseen_squares(const TermInputs& x, double* squares) const override {
    ProductTerm::add_unseen_squares(x, squares);
    const FactorValues a(left_, x, round_up(x.rows, kPad), false);
    const FactorValues b(right_, right_inputs(x), round_up(x.rows, kPad), false);
    for (Index i = 0; i < x.rows; ++i) {
      if (find(column(a.first(i), b.first(i))) < 0) squares[i] += a.high(i, 0) * b.high(i, 0);
    }
  }

  double evaluate_row(const RowInputs& x, Index width, RowEntry* out) const override {
    const double unseen = ProductTerm::evaluate_row(x, width, out);
    out->column = find(out->column);
    return out->column >= 0 ? unseen : unseen + std::exchange(*out, entry_of(0, 0.0)).hi;
  }

  [[nodiscard]] bool omits_cells() const override { return true; }
  [[nodiscard]] std::vector<Margin> margins(Index width) const override {
    return Term::margins(width);  // NOLINT(bugprone-parent-virtual-call)
  }

 private:
  [[nodiscard]] Index find(Index cell) const {
    const auto found = std::ranges::lower_bound(kept_, cell);
    return found != kept_.end() && *found == cell ? found - kept_.begin() : -1;
  }

  Indices kept_;
};

}  // namespace

bool is_category(const Features& factor) {
  return is_banded(factor) && factor.terms()[0].term->is_indicator() &&
         factor.terms()[0].stencil.size() == 1;
}

std::shared_ptr<const Term> product_term(Features left, Features right, const PlacedTerm& placed) {
  if (placed.cells.empty())
    return std::make_shared<ProductTerm>(std::move(left), std::move(right), placed.reversed);
  return std::make_shared<CellsTerm>(std::move(left), std::move(right), placed);
}

}  // namespace gramfit::detail
