// Loops that pick short rows out of tables by code. The rows are too short for a loop of their own,
// so each width has its own code, in which a row stays in registers.
#include "kernels/simd.hpp"

namespace gramfit::detail::GRAMFIT_ISA {
namespace {

constexpr int kWidestRow = 12;  // Longer rows are taken in pieces.
constexpr Index kRowsAhead = 16;

template <int Lanes>
struct VectorOf;
template <>
struct VectorOf<1> {
  using Type = double;
};
template <>
struct VectorOf<2> {
  using Type = double __attribute__((vector_size(16)));
};
template <>
struct VectorOf<4> {
  using Type = double __attribute__((vector_size(32)));
};
template <>
struct VectorOf<8> {
  using Type = double __attribute__((vector_size(64)));
};

// Count values, in as few vectors as hold exactly so many.
template <int Count>
struct Row {
  static constexpr int kHead = Count >= kLanes ? kLanes : Count >= 4 ? 4 : Count >= 2 ? 2 : 1;
  using Head = typename VectorOf<kHead>::Type;

  GRAMFIT_INLINE void add(const double* from, double factor) {
    head += load<Head>(from) * factor;
    rest.add(from + kHead, factor);
  }
  GRAMFIT_INLINE void add(const Row& other, double factor) {
    head += other.head * factor;
    rest.add(other.rest, factor);
  }
  GRAMFIT_INLINE void set(const double* from) {
    head = load<Head>(from);
    rest.set(from + kHead);
  }
  GRAMFIT_INLINE void add_to(double* to, double factor) const {
    store(to, load<Head>(to) + head * factor);
    rest.add_to(to + kHead, factor);
  }

  Head head{};
  Row<Count - kHead> rest;
};

template <>
struct Row<0> {
  static void add(const double* /*from*/, double /*factor*/) {}
  static void add(const Row& /*other*/, double /*factor*/) {}
  static void set(const double* /*from*/) {}
  static void add_to(double* /*to*/, double /*factor*/) {}
};

// Calls work(Row, its first column) for each piece of rows of this width.
template <int Count = kWidestRow, class Work>
GRAMFIT_INLINE void for_pieces(Index width, Work work, Index first = 0) {
  for (; width - first >= Count; first += Count) work(Row<Count>(), first);
  if constexpr (Count > 1) for_pieces<Count - 1>(width, work, first);
}

template <int Count>
GRAMFIT_INLINE void fetch_row(const Row<Count>& /*kind*/, const double* row) {
  __builtin_prefetch(row);
  if constexpr (Count > 4) __builtin_prefetch(row + Count - 1);
}

void to_rows(const Columns& z, const double* factor, Index rows, double* out, Index stride) {
  for_pieces<4>(z.cols,
                [=, step = z.stride, all = z.hi]<int Count>(Row<Count> /*kind*/, Index first) {
                  const double* from = all + first * step;
                  for (Index i = 0; i < rows; ++i) {
                    double row[Count];
                    GRAMFIT_UNROLL
                    for (int j = 0; j < Count; ++j) row[j] = from[j * step + i] * factor[i];
                    __builtin_memcpy(out + i * stride + first, row, sizeof row);
                  }
                });
}

void add_by_code(const std::int32_t* codes, Index rows, const double* values, const double* factors,
                 double* sums, Index width) {
  for_pieces(width, [=](auto row, Index first) {
    for (Index i = 0; i < rows; ++i) {
      const Index later = codes[least(i + kRowsAhead, rows - 1)];
      fetch_row(row, sums + (later < 0 ? 0 : later) * width + first);
      if (codes[i] < 0) continue;
      row.set(values + i * width + first);
      row.add_to(sums + codes[i] * width + first, factors != nullptr ? factors[i] : 1.0);
    }
  });
}

void gather(const std::int32_t* codes, Index rows, const double* table, const double* factors,
            double* out, Index width) {
  for_pieces(width, [=](auto row, Index first) {
    for (Index i = 0; i < rows; ++i) {
      row.set(table + (codes[i] < 0 ? 0 : codes[i]) * width + first);
      row.add_to(out + i * width + first, factors != nullptr ? factors[i] : 1.0);
    }
  });
}

// The nodes of the rows, for a number of other factors that is known unless it is 0. If it is
// known, only the last of them may have inputs.
template <int Others, bool Weighted = true, bool Sloped = false>
struct Nodes {
  GRAMFIT_INLINE Nodes(const LevelRuns& given, Index row_width)
      : runs(given), width(row_width), last_inputs(Sloped ? given.inputs[Others - 1] : nullptr) {
    for (int f = 0; f < Others; ++f) {
      codes[f] = given.codes[f];
      firsts[f] = given.first_nodes[f];
    }
  }

  [[nodiscard]] GRAMFIT_INLINE Index count() const { return Others > 0 ? Others : runs.others; }
  [[nodiscard]] GRAMFIT_INLINE Index at(Index f, Index i) const {
    return (Others > 0 ? firsts[f] + codes[f][i] : runs.first_nodes[f] + runs.codes[f][i]) * width;
  }
  [[nodiscard]] GRAMFIT_INLINE double weight(Index i) const {
    return Weighted && runs.weights != nullptr ? runs.weights[i] : 1.0;
  }
  [[nodiscard]] GRAMFIT_INLINE double input(Index f, Index i) const {
    if constexpr (Others > 0) return Sloped && f == Others - 1 ? last_inputs[i] : 1.0;
    return runs.inputs != nullptr && runs.inputs[f] != nullptr ? runs.inputs[f][i] : 1.0;
  }
  template <class R>
  GRAMFIT_INLINE R value(const double* x, Index i) const {
    R sum;
    if constexpr (Others > 0) sum.set(x + at(0, i));
    for (Index f = Others > 0 ? 1 : 0; f < count(); ++f) sum.add(x + at(f, i), input(f, i));
    return sum;
  }
  template <class R>
  GRAMFIT_INLINE R total(const double* x, Index level) const {
    R sum;
    for (Index i = runs.starts[level]; i < runs.starts[level + 1]; ++i)
      sum.add(value<R>(x, i), weight(i));
    return sum;
  }

  LevelRuns runs;
  Index width;
  const double* last_inputs;
  const std::int32_t* codes[Others + 1]{};
  Index firsts[Others + 1]{};
};

template <int Others, bool Weighted, bool Sloped = false>
void add_deviations_of(const LevelRuns& runs, const double* x, double* out, Index width) {
  for_pieces(width, [&]<class R>(R /*kind*/, Index first) {
    const Nodes<Others, Weighted, Sloped> nodes(runs, width);
    const double* from = x + first;
    double* to = out + first;
    for (Index level = 0; level < nodes.runs.levels; ++level) {
      R mean;
      mean.add(nodes.template total<R>(from, level), 1 / nodes.runs.level_weights[level]);
      for (Index i = nodes.runs.starts[level], end = nodes.runs.starts[level + 1]; i < end; ++i) {
        R rest = nodes.template value<R>(from, i);
        rest.add(mean, -1);
        const double weight = nodes.weight(i);
        Index places[Others + 1];
        for (int f = 0; f < Others; ++f) places[f] = nodes.at(f, i);
        for (Index f = 0; f < nodes.count(); ++f)
          rest.add_to(to + (Others > 0 ? places[f] : nodes.at(f, i)), weight * nodes.input(f, i));
      }
    }
  });
}

void add_deviations(const LevelRuns& runs, const double* x, double* out, Index width) {
  const bool weighted = runs.weights != nullptr;
  auto* kernel = add_deviations_of<0, true>;
  if (runs.inputs != nullptr) {
    if (runs.others == 2 && runs.inputs[0] == nullptr) kernel = add_deviations_of<2, true, true>;
  } else if (runs.others == 1) {
    kernel = weighted ? add_deviations_of<1, true> : add_deviations_of<1, false>;
  } else if (runs.others == 2) {
    kernel = weighted ? add_deviations_of<2, true> : add_deviations_of<2, false>;
  } else if (runs.others == 3) {
    kernel = add_deviations_of<3, true>;
  }
  kernel(runs, x, out, width);
}

void subtract_means(const LevelRuns& runs, const double* x, double* of_level, Index width) {
  for_pieces(width, [&]<class R>(R /*kind*/, Index first) {
    const Nodes<0> nodes(runs, width);
    for (Index level = 0; level < runs.levels; ++level)
      nodes.total<R>(x + first, level)
          .add_to(of_level + level * width + first, -1 / runs.level_weights[level]);
  });
}

void subtract_levels(const LevelRuns& runs, const double* of_level, double* out, Index width) {
  for_pieces(width, [&](auto row, Index first) {
    const Nodes<0> nodes(runs, width);
    for (Index level = 0; level < runs.levels; ++level) {
      row.set(of_level + level * width + first);
      for (Index f = 0; f < nodes.count(); ++f) {
        for (Index i = runs.starts[level]; i < runs.starts[level + 1]; ++i)
          row.add_to(out + first + nodes.at(f, i), -nodes.weight(i) * nodes.input(f, i));
      }
    }
  });
}

void add_flows(const Edge* edges, Index count, const double* x, double* out, Index width) {
  for_pieces(width, [=](auto row, Index first) {
    for (Index e = 0; e < count; ++e) {
      const Edge edge = edges[e];
      row.set(x + edge.from * width + first);
      row.add(x + edge.to * width + first, -1);
      row.add_to(out + edge.from * width + first, edge.value);
      row.add_to(out + edge.to * width + first, -edge.value);
    }
  });
}

void sweep(const Edge* edges, Index count, bool back, double* x, Index width) {
  for_pieces(width, [=](auto row, Index first) {
    for (Index e = 0; e < count; ++e) {
      const Edge edge = edges[back ? count - 1 - e : e];
      row.set(x + (back ? edge.to : edge.from) * width + first);
      row.add_to(x + (back ? edge.from : edge.to) * width + first, edge.value);
    }
  });
}

}  // namespace

constinit const LevelKernels kLevels{to_rows,        add_by_code,     gather,    add_deviations,
                                     subtract_means, subtract_levels, add_flows, sweep};

}  // namespace gramfit::detail::GRAMFIT_ISA
