// The dense columns of one block, as the operand of an outer-product kernel.
#pragma once

#include "algebra/multiply.hpp"
#include "algebra/panels.hpp"
#include "gram/products.hpp"

namespace gramfit::detail {

template <class Scalar>
class alignas(kCacheLine) PanelBlock {
 public:
  using Stored = StoredAs<Scalar>;

  /// Whole panels of contiguous rows come straight from the input, and the rest through the block.
  void pack(const Design& design, Rows rows, const Standardisation& standard, Block& block) {
    const Index m = design.dense();
    const Index k = design.k();
    const Index width = kernels().lanes * static_cast<Index>(8 / sizeof(Stored));
    const auto x = kExtended<Scalar> ? std::nullopt : design.in_place(rows, standard);
    const bool only_panels = std::is_same_v<Scalar, double> && design.band_count() == 0;
    const auto y = only_panels ? design.targets_in_place(rows, standard) : std::nullopt;
    const Index skip = x ? m / width * width : 0;
    const Index lead = round_up(m, width) - m;
    direct_targets_ = y && k >= lead + width ? Span{lead, (k - lead) / width * width} : Span{};
    design.pack(rows, standard, kExtended<Scalar>, block, skip, direct_targets_);

    depth_ = rows.count;
    const Index stride = (depth_ | 1) * width;  // Odd, to spread the panels over the cache sets.
    const Index size = divide_up(block.z.cols, width) * stride;
    Stored* out = storage_.reserve(kExtended<Scalar> ? 2 * size : size);
    operand_ = {out, width, stride, kExtended<Scalar> ? out + size : nullptr};
    const auto from_input = [&](Strided in, Span part, Index column) {
      in.data += part.first * in.col_stride;
      in.cols = part.count;
      to_panels<Stored>(in, standard.shift.size() > 0 ? standard.shift.data() + column : nullptr,
                        design.weights() ? block.root_weights().hi : nullptr,
                        {out, stride, column});
    };
    const auto from_block = [&](Index first, Index end) {
      Strided in = strided(block.values().block(0, first, depth_, end - first));
      to_panels<Stored>(in, nullptr, nullptr, {out, stride, first});
      if constexpr (kExtended<Scalar>) {
        in.data = reinterpret_cast<const char*>(block.z.lo);
        to_panels<Stored>(in, nullptr, nullptr, {out + size, stride});
      }
    };
    if (x) from_input(*x, {0, skip}, 0);
    if (direct_targets_.count == 0) return from_block(skip, block.z.cols);
    from_block(skip, m + lead);
    from_input(y.value(), direct_targets_, m + lead);
    from_block(m + lead + direct_targets_.count, block.z.cols);
  }

  /// The targets that went straight into the panels, and so are missing from the block.
  [[nodiscard]] Span direct_targets() const { return direct_targets_; }

  /// The operand from this column on, which must start a panel.
  [[nodiscard]] Operand<Stored> from(Index column) const { return operand_from(operand_, column); }
  [[nodiscard]] Index depth() const { return depth_; }

  /// Adds the products of the features `down` and the columns `across` to their place in `sums`.
  template <class T>
  void multiply(Span down, Span across, ProductLayout at, T* sums, Ahead ahead = {}) const {
    multiply_panels<Scalar>({
        .a = from(down.first),
        .b = from(across.first),
        .rows = down.count,
        .cols = across.count,
        .depth = depth_,
        .c = reinterpret_cast<double*>(sums + at.cross(down.first, across.first)),
        .c_stride = at.m,
        .upper = true,
        .diagonal = across.first - down.first,
        .ahead = ahead,
    });
  }

 private:
  Buffer<Stored> storage_;
  Operand<Stored> operand_{};
  Index depth_ = 0;
  Span direct_targets_{};
};

}  // namespace gramfit::detail
