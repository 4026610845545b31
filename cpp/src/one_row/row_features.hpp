// The features of one row as a list of entries, and affine functions of those. Whatever is const
// here neither allocates nor throws.
#pragma once

#include "basis/features.hpp"
#include "one_row/cells.hpp"

namespace gramfit::detail {

/// The memory that one row is worked on in.
struct RowSpace {
  RowEntry* entries;
  Dd* inputs;
  double* unseen;  // For each term that is evaluated: see Term::add_unseen_squares().
};

class RowFeatures {
 public:
  /// A term that has an entry for each of its columns is measured from the centre, which has M
  /// values or none. For the others, that is left to a RowMap.
  RowFeatures(const Layout& layout, const std::vector<double>& centre, InputList& inputs);

  [[nodiscard]] const Features& features() const { return features_; }
  [[nodiscard]] Index entries() const { return shape_.entries; }
  /// M values: the part of the centre that the entries still hold.
  [[nodiscard]] const std::vector<double>& kept_centre() const { return kept_centre_; }
  /// The number among all terms of each that is evaluated.
  [[nodiscard]] const Indices& evaluated() const { return numbers_; }

  /// The doubles that a RowSpace takes, and one made of them.
  [[nodiscard]] Index space() const {
    return 3 * shape_.room + 2 * most_inputs_ + std::ssize(terms_);
  }
  [[nodiscard]] RowSpace space_at(double* memory) const {
    return {reinterpret_cast<RowEntry*>(memory), reinterpret_cast<Dd*>(memory + 3 * shape_.room),
            memory + 3 * shape_.room + 2 * most_inputs_};
  }

  /// `origin` is as in Layout, or null for zeros. A number that is not finite may be let through,
  /// and then spoils whatever is made of the entries.
  Status evaluate(const Cell* row, const double* origin, bool extended,
                  const RowSpace& space) const;

 private:
  struct Line {
    Index cell;
    Index column;
    double centre;
  };
  struct Reading {
    Index cell;
    Coding coding;
  };
  struct Evaluated {
    const Term* term;
    Span span;
    Index first_input;
    Index entries;
    std::vector<Reading> readings;
    std::vector<double> centre;  // Empty if it is kept.
  };

  Features features_;
  std::vector<Line> lines_;  // The features that are inputs themselves.
  std::vector<Evaluated> terms_;
  Indices numbers_;
  std::vector<double> kept_centre_;
  RowShape shape_{0, 0};
  Index most_inputs_ = 0;
};

class RowMap {
 public:
  /// The values are laid out as in RowFunctions.
  RowMap(const MatDd& values, const RowFeatures& features, bool extended);

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Dd value(const RowEntry* entries, Index function) const;
  /// Calls visit(c, value) for each of these functions, with c counted from the first of them.
  template <class Visitor>
  void for_each(const RowEntry* entries, Span functions, Visitor visit) const {
    std::array<double, kRowChunk> values;
    for (Index first = 0; first < functions.count; first += kRowChunk) {
      const Index length = std::min(kRowChunk, functions.count - first);
      evaluate(entries, {functions.first + first, length}, values.data());
      for (Index c = 0; c < length; ++c) visit(first + c, values[c]);
    }
  }

 private:
  void evaluate(const RowEntry* entries, Span chunk, double* out) const;

  Index count_;
  Index entries_;
  // The row of the constants comes first, then one for each feature, and then padding. `low_` is
  // empty outside double-double.
  std::vector<double> high_;
  std::vector<double> low_;
};

}  // namespace gramfit::detail
