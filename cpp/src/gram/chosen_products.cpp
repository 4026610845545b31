#include "gram/chosen_products.hpp"

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "design/operations.hpp"
#include "design/pass.hpp"

namespace gramfit::detail {
namespace {

// Reading a column on its own takes about as long as reading this many side by side.
constexpr Index kFewChosen = 3;
// Squares about another mean may be this many times the centred ones.
constexpr double kMostSharedOffset = 4;

// Adds each column's sum of squares, or of magnitudes, which cannot overflow.
void add_sizes(const Design& design, const Block& block, bool squares, Dd* sizes) {
  const auto size_of = [&](Index column) {
    const Columns z = columns(block.z, column);
    return squares ? dot<Dd>(z, z) : Dd(values_of(z).cwiseAbs().sum());
  };
  for (Index t = 0; t < design.k(); ++t) sizes[design.m() + t] += size_of(block.dense + t);
  for (Index j = 0; j < design.m() && !design.structured(); ++j) sizes[j] += size_of(j);
  for (Index i = 0; i < block.z.rows && design.structured(); ++i) {
    for_each_value(design, block, i, [&](Index j, Dd value) {
      sizes[j] += squares ? value * value : Dd(std::abs(value.hi));
    });
  }
}

// Those sizes, each column's weighted sum, and then the weight and the WeightTally.
VecDd sum_columns(const Design& design, const Standardisation& standard, bool squares,
                  Runtime& runtime) {
  const Index count = design.m() + design.k();
  Pass pass(design, design.all(), cells(design.row_width() + design.k() + 1, 20), runtime,
            cells(4, count));
  return pass.sum<Dd>(2 * count + 3, [&](const Visit& at, Dd* sums) {
    const Block& block = at.block;
    design.pack(at.rows, standard, true, at.block);
    add_sizes(design, block, squares, sums);
    add_transposed_product(design, block, block.root_weights(), sums + count);
    for (Index t = 0; t < design.k(); ++t)
      sums[count + design.m() + t] += dot<Dd>(block.target(t), block.root_weights());
    sums[2 * count] += dot<Dd>(block.root_weights(), block.root_weights());
    sums[2 * count + 1] += block.tally.count;
    sums[2 * count + 2] += block.tally.log_weight;
  });
}

void require_finite_sums(const Design& design, const VecDd& totals, Runtime& runtime) {
  if (totals.cast<double>().allFinite()) return;
  require_valid_rows(design, runtime);
  refuse("the sums of squares overflow; rescale X, y or the weights");
}

template <class T>
void add_dense_products(const Block& block, const Indices& chosen, Index fresh, T* sums,
                        Runtime& runtime) {
  Mat<T> z(block.z.rows, std::ssize(chosen));
  for (Index c = 0; c < z.cols(); ++c) {
    const Columns column = columns(block.z, chosen[c]);
    for (Index i = 0; i < z.rows(); ++i)
      z(i, c) = static_cast<T>(Dd(column.hi[i], kExtended<T> ? column.lo[i] : 0.0));
  }
  Eigen::Map<Mat<T>> table(sums, z.cols(), fresh);
  multiply<T>(table, Update::add, z.transpose(), z.rightCols(fresh), runtime);
}

// `place` gives each feature's position among the `count` chosen ones, or −1.
void add_structured_products(const Design& design, const Block& block, const Indices& place,
                             Index count, Index fresh, Dd* sums) {
  std::vector<std::pair<Index, Dd>> row;
  for (Index i = 0; i < block.z.rows; ++i) {
    row.clear();
    for_each_value(design, block, i, [&](Index j, Dd value) {
      if (place[j] >= 0 && value.hi != 0) row.emplace_back(place[j], value);
    });
    for (const auto& [b, right] : row) {
      if (b < count - fresh) continue;
      for (const auto& [a, left] : row) sums[(b - count + fresh) * count + a] += left * right;
    }
  }
}

}  // namespace

ColumnNorms column_norms(const Design& design, Runtime& runtime) {
  const Index count = design.m() + design.k();
  const VecDd first = sum_columns(design, {}, false, runtime);
  require_finite_sums(design, first, runtime);
  ColumnNorms result{{}, VecD(count)};
  FirstMoments& moments = result.moments;
  moments.weight = first[2 * count];
  require_weight(moments.weight.hi);
  moments.count = first[2 * count + 1].hi;
  moments.log_weight = first[2 * count + 2].hi;
  moments.mean = first.segment(count, count) * (Dd(1.0) / moments.weight);
  moments.unit = first.head(count).cast<double>().unaryExpr(&unit_for);

  const Standardisation standard = standardisation_of(design, moments.mean, moments.unit);
  const VecDd second = sum_columns(design, standard, true, runtime);
  require_finite_sums(design, second, runtime);
  for (Index j = 0; j < count; ++j) {
    const Dd rest = second[count + j] / moments.weight;
    moments.mean[j] = scaled(rest, moments.unit[j]) + standard.shift[j];
    const double squares = (second[j] - rest * second[count + j]).hi;
    result.norms[j] = squares > kExtendedNoise * second[j].hi ? std::sqrt(squares) : 0.0;
  }
  return result;
}

std::vector<std::optional<ColumnNorms>> column_norms(const Design& design,
                                                     const FirstMoments& whole, const MatD& times,
                                                     Runtime& runtime) {
  const Index count = design.m() + design.k();
  const Standardisation standard = standardisation_of(design, whole.mean, whole.unit);
  // The last column is that of the weights.
  MatD sums = MatD::Zero(count + 1, times.cols());
  MatD squares = sums;
  VecD rows = VecD::Zero(times.cols());
  Pass::in_order(design, design.all(), runtime).run([&](const Visit& at) {
    design.pack(at.rows, standard, false, at.block);
    auto z = values_of(at.block.z).topRows(at.rows.count);
    const auto own = times.middleRows(at.rows.first, at.rows.count);
    multiply<double>(sums, Update::add, z.transpose(), MatD(z.col(count).asDiagonal() * own),
                     runtime);
    rows += (own.array() > 0).cast<double>().matrix().colwise().sum();
    z = z.cwiseAbs2();
    multiply<double>(squares, Update::add, z.transpose(), own, runtime);
  });
  std::vector<std::optional<ColumnNorms>> all(times.cols());
  for (Index c = 0; c < times.cols(); ++c) {
    const VecD rest = sums.col(c).head(count) / sums(count, c);
    const VecD centred = squares.col(c).head(count) - rest.cwiseProduct(sums.col(c).head(count));
    if ((kMostSharedOffset * centred.array() < squares.col(c).head(count).array()).any()) continue;
    FirstMoments& moments = all[c].emplace(ColumnNorms{whole, centred.cwiseSqrt()}).moments;
    moments.weight = sums(count, c);
    moments.count = rows[c];
    for (Index j = 0; j < count; ++j)
      moments.mean[j] = Dd::sum(standard.shift[j], rest[j] * whole.unit[j]);
  }
  return all;
}

MatDd chosen_products(const Design& design, const FirstMoments& moments, const Indices& chosen,
                      Index fresh, bool extended, Runtime& runtime) {
  const Index count = std::ssize(chosen);
  // A few plain columns of many are read on their own.
  if (design.plain() && design.x().sparse() == nullptr && design.scan() == nullptr &&
      kFewChosen * count < design.m()) {
    FirstMoments own = moments;
    own.mean = moments.mean(chosen);
    own.unit = moments.unit(chosen);
    const Design few(design.x().select(chosen), Features(Layout{Basis(), count, {}, {}, {}}), {},
                     design.weights());
    return chosen_products(few.with_rows(design.all()), own, first_indices(count), fresh, extended,
                           runtime);
  }
  const Standardisation standard = standardisation_of(design, moments.mean, moments.unit);
  Indices place(design.m(), -1);
  for (Index c = 0; c < count; ++c) place[chosen[c]] = c;
  // A structured block cannot be shifted, so its sums need the digits that centring will cancel.
  extended = extended || design.structured();
  const Index width = design.row_width();
  Pass pass(design, design.all(),
            cells(std::min(width, count), std::min(width, fresh)) * (extended ? 2 : 0.125) +
                cells(width, 4),
            runtime, 2 * cells(count, fresh + blocking::kRows));
  const auto visit = [&]<class T>(const Visit& at, T* sums) {
    design.pack(at.rows, standard, extended, at.block);
    if constexpr (kExtended<T>) {
      if (design.structured())
        return add_structured_products(design, at.block, place, count, fresh, sums);
    }
    add_dense_products(at.block, chosen, fresh, sums, runtime);
  };
  MatDd products = (extended ? pass.sum<Dd>(count * fresh, visit)
                             : VecDd(pass.sum<double>(count * fresh, visit).cast<Dd>()))
                       .reshaped(count, fresh);
  const VecDd rest =
      remaining_mean(standard, moments.mean, moments.unit)(chosen) * square_root(moments.weight);
  for (Index b = 0; b < fresh; ++b) {
    const Dd other = rest[count - fresh + b];
    for (Index a = 0; a < count; ++a)
      products(a, b) -= extended ? rest[a] * other : Dd(rest[a].hi * other.hi);
  }
  return products;
}

}  // namespace gramfit::detail
