#include "gram/sums.hpp"

#include <utility>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

template <class T>
VecD true_norms(const Sums<T>& sums) {
  VecD norms(sums.unit.size());
  for (Index j = 0; j < norms.size(); ++j) norms[j] = sums.norm(j) * sums.unit[j];
  return norms;
}

// Calls update(entry of `sums`, the same entry of `other`, i, j) for all three kinds of product.
template <class T, class Update>
void for_each_product(Sums<T>& sums, const Sums<T>& other, Update update) {
  const Index m = sums.m();
  for (Index j = 0; j < m; ++j) {
    for (Index i = 0; i <= j; ++i) update(sums.xx(i, j), other.xx(i, j), i, j);
  }
  for (Index k = 0; k < sums.k(); ++k) {
    for (Index i = 0; i < m; ++i) update(sums.xy(i, k), other.xy(i, k), i, m + k);
    update(sums.yy[k], other.yy[k], m + k, m + k);
  }
}

// Adds the outer product of `column` with itself, and the products of `other` if there is one.
template <class T>
void add_products(Sums<T>& sums, const VecDd& column, const Sums<T>* other) {
  VecD norms = true_norms(sums).cwiseMax(column.cast<double>().cwiseAbs());
  if (other != nullptr) norms = norms.cwiseMax(true_norms(*other));
  if (!column.cast<double>().allFinite() || !norms.allFinite()) {
    refuse("the sums of squares overflow; rescale X, y or the weights");
  }
  sums.suit(norms);
  Vec<T> d(column.size());
  VecD ratio = VecD::Zero(column.size());
  for (Index j = 0; j < d.size(); ++j) {
    d[j] = static_cast<T>(scaled(column[j], 1 / sums.unit[j]));
    if (other != nullptr && other->norm(j) > 0) ratio[j] = other->unit[j] / sums.unit[j];
  }
  for_each_product(sums, other != nullptr ? *other : sums, [&](T& sum, T more, Index i, Index j) {
    sum += scaled(scaled(more, ratio[i]), ratio[j]) + d[i] * d[j];
  });
}

template <class Values>
Values in_range(Values values) {
  if (!map(std::as_const(values)).allFinite())
    refuse("the sums of squares overflow; rescale the data to below 1e150");
  return values;
}

}  // namespace

void require_weight(double total) {
  if (total == 0) refuse("the weights are all zero; give at least one row a positive weight");
  if (!(total > 1e-290 && total < 1e305)) {
    refuse("the weights sum to ", total, ", which is out of range; rescale them");
  }
}

template <class T>
Sums<T> Sums<T>::zero(Index m, Index k) {
  require_memory(cells(2 * m, m + k), "the Gram matrix of ", m, " terms");
  Sums sums;
  sums.mean.setZero(m + k);
  sums.unit.setOnes(m + k);
  sums.xx.setZero(m, m);
  sums.xy.setZero(m, k);
  sums.yy.setZero(k);
  return sums;
}

template <class T>
void Sums<T>::suit(const VecD& norms) {
  const VecD next = norms.unaryExpr(&unit_for);
  if (next == unit) return;
  VecD ratio(unit.size());
  for (Index j = 0; j < unit.size(); ++j) ratio[j] = norm(j) > 0 ? unit[j] / next[j] : 0.0;
  for_each_product(*this, *this, [&](T& sum, T, Index i, Index j) {
    sum = scaled(scaled(sum, ratio[i]), ratio[j]);
  });
  unit = next;
}

template <class T>
void Sums<T>::add(const Sums& other) {
  if (other.weight.hi == 0) return;
  if (weight.hi == 0) {
    *this = other;
    return;
  }
  const Dd total = weight + other.weight;
  require_weight(total.hi);
  const VecDd gap = other.mean - mean;
  // Stepping from the heavier side keeps the step small.
  const bool heavier = weight.hi >= other.weight.hi;
  const Dd fraction = (heavier ? other.weight : weight) / total;
  add_products<T>(*this, gap * square_root(fraction * (heavier ? weight : other.weight)), &other);
  for (Index j = 0; j < mean.size(); ++j) {
    mean[j] = heavier ? mean[j] + gap[j] * fraction : other.mean[j] - gap[j] * fraction;
  }
  if (magnitude.size() + other.magnitude.size() > 0) {
    if (magnitude.size() == 0) magnitude.setConstant(other.magnitude.size(), kUnmeasured);
    for (Index i = 0; i < magnitude.size(); ++i) {
      const double theirs = other.magnitude.size() > 0 ? other.magnitude[i] : kUnmeasured;
      if (magnitude[i] + theirs == 0) continue;
      magnitude[i] =
          std::max(kUnmeasured, hypotenuse(magnitude[i] * std::sqrt(weight.hi / total.hi),
                                           theirs * std::sqrt(other.weight.hi / total.hi)));
    }
  }
  decay_ratio += (other.decay_ratio - decay_ratio) * (other.count / (count + other.count));
  weight = total;
  count += other.count;
  log_weight += other.log_weight;
  error = std::max(error, other.error);
}

template <class T>
void Sums<T>::recentre(const VecDd& point) {
  add_products<T>(*this, (mean - point) * square_root(weight), nullptr);
  mean = point;
}

template <class T>
VecD Sums<T>::mapped_norm_bounds(const AffineMap& map) const {
  VecD bounds = VecD::Zero(m());
  for_each_entry(map.matrix, [&](Index i, Index j, Dd value) {
    bounds[j] += std::abs(value.hi) * (norm(i) * unit[i]);
  });
  return bounds;
}

template <class T>
Sums<T> Sums<T>::mapped(const AffineMap& map) const {
  Sums result = *this;
  result.mean.head(m()) = transposed_times(map.matrix, mean.head(m())) + map.constant;
  const VecD bounds = mapped_norm_bounds(map);
  if (!bounds.allFinite() || !result.mean.template cast<double>().allFinite()) {
    refuse("the features overflow; rescale X to a range in which its powers stay below 1e150");
  }
  if (bounds.isZero(0)) return result;
  result.unit.head(m()) = bounds.unaryExpr(&unit_for);
  std::vector<Entry> entries;
  for_each_entry(map.matrix, [&](Index i, Index j, Dd value) {
    if (norm(i) > 0) entries.emplace_back(i, j, scaled(scaled(value, unit[i]), 1 / result.unit[j]));
  });
  const SparseDd in_units = sparse_of(m(), m(), entries);
  const MatDd half = transposed_times(in_units, full_xx().template cast<Dd>());
  result.xx = transposed_times(in_units, half.transpose()).template cast<T>();
  result.xy = transposed_times(in_units, xy.template cast<Dd>()).template cast<T>();
  return result;
}

template <class T>
Sums<T> Sums<T>::rearranged(const Indices& places) const {
  const Index width = std::ssize(places);
  Sums result = zero(width, k());
  static_cast<FirstMoments&>(result) = *this;
  result.mean.setZero(width + k()).tail(k()) = mean.tail(k());
  result.unit.setOnes(width + k()).tail(k()) = unit.tail(k());
  result.yy = yy;
  for (Index j = 0; j < width; ++j) {
    const Index from = places[j];
    if (from < 0) continue;
    result.mean[j] = mean[from];
    result.unit[j] = unit[from];
    result.xy.row(j) = xy.row(from);
    for (Index i = 0; i <= j; ++i) {
      if (places[i] >= 0)
        result.xx(i, j) = xx(std::min(places[i], from), std::max(places[i], from));
    }
  }
  return result;
}

template <class T>
Matrix Sums<T>::true_xx() const {
  Matrix full(m(), m());
  for (Index j = 0; j < m(); ++j) {
    for (Index i = 0; i <= j; ++i) full(i, j) = full(j, i) = high(xx(i, j)) * unit[i] * unit[j];
  }
  return in_range(std::move(full));
}

template <class T>
Matrix Sums<T>::true_xy() const {
  return in_range(to_matrix(unit.head(m()).asDiagonal() * xy.template cast<double>() *
                            unit.tail(k()).asDiagonal()));
}

template <class T>
std::vector<double> Sums<T>::true_yy() const {
  return in_range(to_vector(
      yy.template cast<double>().cwiseProduct(unit.tail(k())).cwiseProduct(unit.tail(k()))));
}

template struct Sums<double>;
template struct Sums<Dd>;

}  // namespace gramfit::detail
