#include "equations/residual.hpp"

#include "algebra/multiply.hpp"
#include "design/operations.hpp"
#include "design/pass.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Turns the target's column r into its residuals, and adds Φᵀr to `gradient`, reading X where it
// lies. `root` holds the roots of the weights, or is null. A row of weight 0 is never read.
void visit_in_place(const Strided& x, const double* root, const double* shift,
                    const double* weights, double level, double* r, double* gradient) {
  const VectorKernels& vectors = kernels().vectors;
  double values[blocking::kRowsInCache];
  for (Index first = 0; first < x.rows;) {
    Strided part = x;
    part.data += first * x.row_stride;
    part.rows = std::min(blocking::kRowsInCache, x.rows - first);
    if (root != nullptr)
      part.rows = std::find(root + first, root + first + part.rows, 0.0) - (root + first);
    if (part.rows > 0) {
      vectors.row_dots(part, shift, weights, level, values);
      for (Index i = 0; i < part.rows; ++i) {
        const double factor = root != nullptr ? root[first + i] : 1.0;
        r[first + i] -= factor * values[i];
        values[i] = factor * r[first + i];
      }
      vectors.add_rows(part, shift, values, gradient);
    }
    first += std::max<Index>(part.rows, 1);
  }
}

// For many targets and dense features: two matrix products for each block.
Residual measure_by_products(const Design& design, const Standardisation& standard,
                             const MatDd& weights, const VecDd& level, Runtime& runtime) {
  const Index m = design.m();
  const Index count = design.k();
  const PanelMatrix coef(weights.cast<double>());
  Pass pass(design, design.all(), cells(m + 8, count + 4) / 4, runtime, 2 * cells(m + 2, count));
  const VecD totals = pass.sum<double>((m + 2) * count, [&](const Visit& at, double* sums) {
    design.pack(at.rows, standard, false, at.block);
    const Columns residuals = columns(at.block.z, m, count);
    multiply_columns(columns(at.block.z, 0, m), coef.operand(), residuals, Update::subtract,
                     design.ahead(at.next, at.block));
    Eigen::Map<MatD> table(sums, m + 2, count);
    for (Index t = 0; t < count; ++t) {
      const Columns r = columns(residuals, t);
      kernels().vectors.subtract_combination(at.block.root_weights(),
                                             reinterpret_cast<const Pair*>(&level[t]), r);
      table(m, t) += dot<double>(r, r);
      table(m + 1, t) += dot<double>(at.block.root_weights(), r);
    }
    multiply<double>(table.topRows(m), Update::add, at.block.values().leftCols(m).transpose(),
                     values_of(residuals), runtime);
  });
  const MatDd table = totals.reshaped(m + 2, count).cast<Dd>();
  return {table.topRows(m), table.row(m), table.row(m + 1), {}};
}

}  // namespace

template <class T>
Residual residual_of(const Sums<T>& sums, const Indices& targets, const MatDd& weights,
                     Runtime& runtime) {
  const Index m = sums.m();
  const Index count = std::ssize(targets);
  Residual result{MatDd(m, count), VecDd(count), {}, VecD(count)};
  for (Index t = 0; t < count; ++t) {
    result.gradient.col(t) = sums.xy.col(targets[t]).template cast<Dd>();
    result.rss[t] = sums.yy[targets[t]];
    result.term_size[t] = sums.norm(m + targets[t]);
  }
  if (weights.size() == 0) return result;
  const MatDd explained =
      product(sums.full_xx(), Mat<T>(weights.cast<T>()), runtime).template cast<Dd>();
  for (Index t = 0; t < count; ++t) {
    VecD terms(m);
    for (Index j = 0; j < m; ++j) {
      result.rss[t] += weights(j, t) * (explained(j, t) - scaled(result.gradient(j, t), 2));
      terms[j] = weights(j, t).hi * sums.norm(j);
    }
    result.term_size[t] += safe_norm(terms);
  }
  result.gradient -= explained;
  return result;
}

template Residual residual_of(const Sums<double>&, const Indices&, const MatDd&, Runtime&);
template Residual residual_of(const Sums<Dd>&, const Indices&, const MatDd&, Runtime&);

Residual measure_residual(const Design& design, const Standardisation& standard,
                          const MatDd& weights, const VecDd& level, bool extended,
                          Runtime& runtime) {
  const Index m = design.m();
  const Index count = design.k();
  if (!extended && count >= kManyColumns && !design.structured())
    return measure_by_products(design, standard, weights, level, runtime);
  const bool in_place = !extended && design.in_place(design.all(), standard);
  const MatD rounded = in_place ? MatD(weights.cast<double>()) : MatD();
  Pass pass(design, design.all(),
            cells(design.row_width() + 2 + 8 * design.band_count(), count) * (extended ? 4 : 1),
            runtime, 2 * cells(m + 2, count));
  const auto visit = [&]<class T>(const Visit& at, T* sums) {
    design.pack(at.rows, standard, extended, at.block, in_place ? m : 0);
    for (Index t = 0; t < count; ++t, sums += m + 2) {
      const Columns r = at.block.target(t);
      if constexpr (kExtended<T>) {
        subtract_product(design, at.block, weights.data() + t * m, r);
        kernels().vectors.subtract_combination(at.block.root_weights(),
                                               reinterpret_cast<const Pair*>(&level[t]), r);
        add_transposed_product(design, at.block, r, sums);
      } else {
        visit_in_place(design.in_place(at.rows, standard).value(),
                       design.weights() ? at.block.root_weights().hi : nullptr,
                       standard.shift.data(), &rounded(0, t), level[t].hi, r.hi, sums);
      }
      sums[m] += dot<T>(r, r);
      sums[m + 1] += dot<T>(at.block.root_weights(), r);
    }
  };
  const Index size = (m + 2) * count;
  const VecDd totals =
      in_place ? VecDd(pass.sum<double>(size, visit).cast<Dd>()) : pass.sum<Dd>(size, visit);
  const auto table = totals.reshaped(m + 2, count);
  return {table.topRows(m), table.row(m), table.row(m + 1), {}};
}

}  // namespace gramfit::detail
