#include "one_row/row_features.hpp"

namespace gramfit::detail {

RowFeatures::RowFeatures(const Layout& layout, const std::vector<double>& centre, InputList& inputs)
    : features_(layout), kept_centre_(centre) {
  kept_centre_.resize(features_.count());
  const auto add_line = [&](Index input, Index column) {
    lines_.push_back(
        {inputs.column(input, nullptr), column, std::exchange(kept_centre_[column], 0)});
  };
  for (Index j = 0; j < features_.count() && features_.plain(); ++j) add_line(j, j);
  for (Index t = 0; t < std::ssize(features_.terms()); ++t) {
    const BoundTerm& bound = features_.terms()[t];
    const Index count = std::ssize(bound.inputs);
    if (bound.term->copies_inputs()) {
      for (Index i = 0; i < count; ++i) add_line(bound.inputs[i], bound.span.first + i);
      continue;
    }
    const RowShape own = bound.term->row_shape(bound.span.count);
    shape_ = {shape_.entries + own.entries, std::max(shape_.room, shape_.entries + own.room)};
    most_inputs_ = std::max(most_inputs_, count);
    numbers_.push_back(t);
    Evaluated& term = terms_.emplace_back(
        Evaluated{bound.term.get(), bound.span, bound.first_input, own.entries, {}, {}});
    for (Index i = 0; i < count; ++i) {
      const Coding coding = bound.term->coding(i);
      term.readings.push_back({inputs.column(bound.inputs[i], coding.levels), coding});
    }
    for (Index j = 0; j < own.entries && own.entries == bound.span.count; ++j)
      term.centre.push_back(std::exchange(kept_centre_[bound.span.first + j], 0));
  }
  shape_ = {shape_.entries + std::ssize(lines_), shape_.room + std::ssize(lines_)};
}

Status RowFeatures::evaluate(const Cell* row, const double* origin, bool extended,
                             const RowSpace& space) const {
  const auto centred = [extended](Index column, Dd value, double centre) {
    return entry_of(column, extended ? value - centre : Dd(value.hi - centre + value.lo));
  };
  RowEntry* out = space.entries;
  for (const Line& line : lines_)
    *out++ = centred(line.column, {row[line.cell].number, row[line.cell].low}, line.centre);
  for (double* unseen = space.unseen; const Evaluated& term : terms_) {
    for (Dd* value = space.inputs; const auto& [cell, coding] : term.readings) {
      Index place = 0;
      const Status status = coding.levels != nullptr ? read_level(row[cell], *coding.levels, place)
                                                     : read_number(row[cell], *value);
      if (status != Status::ok && !(status == Status::unseen_level && coding.allows_unseen))
        return status;
      if (coding.levels != nullptr) *value = static_cast<double>(place);
      ++value;
    }
    *unseen++ =
        term.term->evaluate_row({space.inputs, std::ssize(term.readings),
                                 origin != nullptr ? origin + term.first_input : nullptr, extended},
                                term.span.count, out);
    for (const RowEntry* end = out + term.entries; out < end; ++out) {
      if (!term.centre.empty())
        *out = centred(out->column, {out->hi, out->lo}, term.centre[out->column]);
      out->column += term.span.first;
    }
  }
  return Status::ok;
}

RowMap::RowMap(const MatDd& values, const RowFeatures& features, bool extended)
    : count_(values.cols()),
      entries_(features.entries()),
      high_(values.size() + kRowChunk),
      low_(extended ? values.size() : 0) {
  const Index m = values.rows() - 1;
  for (Index c = 0; c < count_; ++c) {
    const auto store = [&](Index row, Dd value) {
      high_[row * count_ + c] = value.hi;
      if (extended) low_[row * count_ + c] = value.lo;
    };
    Dd constant = values(m, c);
    for (Index j = 0; j < m; ++j) {
      store(j + 1, values(j, c));
      if (const double centre = features.kept_centre()[j]; centre != 0)
        constant -= values(j, c) * centre;
    }
    store(0, constant);
  }
}

Dd RowMap::value(const RowEntry* entries, Index function) const {
  const double* high = high_.data() + count_ + function;
  if (low_.empty()) {
    // Two sums, so that each addition need not wait for the last.
    double even = high_[function];
    double odd = 0;
    Index e = 0;
    for (; e + 1 < entries_; e += 2) {
      even += entries[e].hi * high[entries[e].column * count_];
      odd += entries[e + 1].hi * high[entries[e + 1].column * count_];
    }
    return even + (e < entries_ ? odd + entries[e].hi * high[entries[e].column * count_] : odd);
  }
  Dd sum(high_[function], low_[function]);
  for (const RowEntry& entry : std::span(entries, entries_)) {
    const Index at = (entry.column + 1) * count_ + function;
    sum += Dd(entry.hi, entry.lo) * Dd(high_[at], low_[at]);
  }
  return sum;
}

void RowMap::evaluate(const RowEntry* entries, Span chunk, double* out) const {
  const double* constants = high_.data() + chunk.first;
  if (low_.empty())
    return kernels().vectors.combine_rows(entries, entries_, constants + count_, count_, constants,
                                          out);
  for (Index c = 0; c < chunk.count; ++c) out[c] = value(entries, chunk.first + c).hi;
}

}  // namespace gramfit::detail
