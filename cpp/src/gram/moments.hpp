// The inside of the public Moments. Its running sums are double-double in either precision, so that
// no number of updates wears them down; the precision is that of each chunk's own products.
#pragma once

#include <gramfit/moments.hpp>

#include "gram/growth.hpp"

namespace gramfit {

struct Moments::Impl {
  /// What some rows add up to.
  struct Chunk {
    detail::SumsAbout sums;
    std::optional<Index> dropped;
    detail::LevelsByColumn seen;
    std::vector<double> outside;
  };

  Basis basis;
  bool grows = false;  // It has categories; see gram/growth.hpp.
  Precision precision = Precision::automatic;
  // The first rows fix these. Moments::stage reads them while other threads may be adding.
  std::optional<detail::Layout> layout;
  Index targets = 0;

  detail::SumsAbout total{detail::Features(detail::Layout()), {}};
  std::optional<Index> dropped;  // Unset unless some chunk came with Missing::drop.
  detail::LevelsByColumn seen;
  std::vector<double>
      outside;  // For each smooth that has a range: the rows beyond it. May be empty.
  std::vector<double> scratch;
  std::vector<double> row;

  [[nodiscard]] bool online() const { return layout && total.features.plain(); }
  /// Allocates before it changes anything.
  void start(detail::SumsAbout first);
  /// The short way for one ordinary row. Returns false for anything else.
  bool add_single(const Data& x, const Data& y, const Options& options);
  /// The sums of a chunk, or nothing for an empty one. With `exclusive`, `total` may be read.
  [[nodiscard]] std::optional<Chunk> sum_chunk(const Data& x, const Data& y, const Options& options,
                                               bool exclusive) const;
  void add(Chunk chunk);
  [[nodiscard]] detail::Value state() const;
  /// Adds the state of others of the same basis.
  void merge(const detail::Value& other);
  /// One row says nothing of the conditioning, and costs little in double-double.
  [[nodiscard]] bool rows_are_exact() const { return precision != Precision::standard; }
  /// Throws if a smooth's range misses too many of the rows.
  void require_within_range() const;
  /// The sums of the caller's features. They are `total` itself, unless they must be put in `room`.
  const detail::SumsAbout& shown(std::optional<detail::SumsAbout>& room) const;
};

}  // namespace gramfit
