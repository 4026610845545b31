#include "inference/jackknife.hpp"

#include "algebra/eigenvalues.hpp"
#include "algebra/ldlt.hpp"
#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"

namespace gramfit::detail {
namespace {

// Where the other clusters hold less than this share of a direction, they hold none.
constexpr double kNoShare = 1e-11;
// Up to so many products of a row cost less than fetching it out of order.
constexpr Index kMostScattered = 80;

// Takes the rows of one cluster after another, and adds up the squares of their changes.
class ClusterChanges {
 public:
  ClusterChanges(Index width, Index targets, Runtime& runtime)
      : meat{std::vector<MatD>(targets, MatD::Zero(width, width)), {MatD::Zero(width, width)}},
        width_(width),
        pending_(std::max(width, blocking::kRows), width + targets),
        sums_(MatD::Zero(width, width + targets)),
        runtime_(runtime) {}

  void add(const WhitenedRows::Values& values, Index first, Index count) {
    if (held_ + count > pending_.rows()) flush();
    auto rows = pending_.middleRows(held_, count);
    rows.leftCols(width_) = values_of(values.whitened).middleRows(first, count);
    rows.rightCols(rows.cols() - width_) = values_of(values.residuals).middleRows(first, count);
    held_ += count;
  }

  /// In place of the rows: the columns of Qᵀ·[Q r], each down to the diagonal.
  void add_products(const double* products) {
    for (Index j = 0; j < sums_.cols(); ++j) {
      for (Index i = 0; i < std::min(j + 1, width_); ++i)
        sums_(i, j) = sums_(j < width_ ? j : i, j < width_ ? i : j) = *products++;
    }
    flushed_ = true;
  }

  // With fewer rows than columns, (I − QᵀQ)⁻¹·Qᵀ is cheaper as Qᵀ·(I − QQᵀ)⁻¹.
  void end_cluster() {
    const Index k = pending_.cols() - width_;
    MatD changes;
    VecD score;
    if (!flushed_ && held_ < width_) {
      const auto q = pending_.topLeftCorner(held_, width_);
      const MatD residuals = pending_.topRightCorner(held_, k);
      changes =
          product(q.transpose(), solved(product(q, q.transpose(), runtime_), residuals), runtime_);
      score = product(q.transpose(), residuals.col(0), runtime_);
    } else {
      flush();
      changes = solved(sums_.leftCols(width_), sums_.rightCols(k));
      score = sums_.col(width_);
      sums_.setZero();
    }
    held_ = 0;
    flushed_ = false;
    for (Index j = 0; j < width_; ++j) {
      for (Index t = 0; t < k; ++t) meat.of_target[t].col(j) += changes(j, t) * changes.col(t);
      meat.of_way[0].col(j) += score[j] * score;
    }
  }

  Meat meat;

 private:
  void flush() {
    multiply<double>(sums_, Update::add, pending_.topLeftCorner(held_, width_).transpose(),
                     pending_.topRows(held_), runtime_);
    held_ = 0;
    flushed_ = true;
  }

  // (I − own)⁺·sides
  MatD solved(const MatD& own, const MatD& sides) {
    const MatD rest = MatD::Identity(own.rows(), own.rows()) - own;
    MatD rows = sides.transpose();
    const bool regular =
        own.trace() < 0.5 ||
        Ldlt::factor(rest - kNoShare * MatD::Identity(own.rows(), own.rows()), runtime_);
    if (const auto factor = regular ? Ldlt::factor(rest, runtime_) : std::nullopt) {
      factor->solve_rows(rows, runtime_);
    } else if (rest.allFinite()) {
      const auto [values, vectors] = eigenpairs(rest, runtime_);
      const VecD inverse = (values.array() > kNoShare).select(values.cwiseInverse(), 0.0);
      rows = product(MatD(product(rows, vectors, runtime_) * inverse.asDiagonal()),
                     vectors.transpose(), runtime_);
    }
    if (const double size = rows.norm(); size > 0)
      meat.least_complement = std::min(meat.least_complement, sides.norm() / size);
    return rows.transpose();
  }

  Index width_;
  MatD pending_;  // [Q r]
  Index held_ = 0;
  bool flushed_ = false;
  MatD sums_;  // Qᵀ·[Q r] of the rows that have left it.
  Runtime& runtime_;
};

// Reads the rows as they lie, and adds the `size` products of each to the sums of its cluster.
Meat scattered_meat(const WhitenedRows& rows, const Design& design, const Codes& clusters,
                    Index size, Runtime& runtime) {
  const Index width = rows.width();
  require_memory(cells(clusters.count(), size), "the products of ", clusters.count(), " clusters");
  RowMajor sums = RowMajor::Zero(clusters.count(), size);
  std::vector<std::int32_t> listed;
  Pass pass = Pass::scattering(design, size, runtime);
  pass.gathers(summed(sums));
  std::vector<WhitenedRows::Scratch> scratch(pass.threads());
  pass.scatter(
      0,
      [&](const Visit& at, double* /*sums*/, double* out) {
        const auto [q, residuals] = rows(at.rows, at.block, scratch[at.worker]);
        for (Index j = 0; j < width + rows.k(); ++j) {
          const Columns above = columns(q, 0, std::min(j + 1, width));
          const Columns factor = j < width ? columns(q, j) : columns(residuals, j - width);
          kernels().levels.to_rows(above, factor.hi, at.rows.count, out, size);
          out += above.cols;
        }
      },
      [&](Rows part, const double* products) {
        kernels().levels.add_by_code(design.of_keys(clusters.of_row.data(), part, listed),
                                     part.count, products, nullptr, sums.data(), size);
      });
  ClusterChanges changes(width, rows.k(), runtime);
  for (Index g = 0; g < clusters.count(); ++g) {
    runtime.poll();
    changes.add_products(&sums(g, 0));
    changes.end_cluster();
  }
  return std::move(changes.meat);
}

}  // namespace

Meat jackknife_meat(const WhitenedRows& rows, const Design& design, const Codes& clusters,
                    Runtime& runtime) {
  const Index size = rows.width() * (rows.width() + 1) / 2 + rows.width() * rows.k();
  if (design.scan() != nullptr ||
      (!clusters.in_order && size <= kMostScattered && size * clusters.count() <= design.count()))
    return scattered_meat(rows, design, clusters, size, runtime);
  const auto sorted = rows_by_code(clusters);
  const Indices& starts = sorted.second;
  Indices cuts{0};  // The first cluster of each task.
  for (Index g = 1; g <= clusters.count(); ++g) {
    if (starts[g] - starts[cuts.back()] >= blocking::kRollingRows || g == clusters.count())
      cuts.push_back(g);
  }
  const Index tasks = std::ssize(cuts) - 1;
  const double square = cells(rows.width(), rows.width() * (rows.k() + 2));
  const int threads =
      design.features().thread_safe()
          ? runtime.threads_for(tasks, cells(starts.back(), 20 * rows.width()), 2 * square)
          : 1;
  std::vector<Meat> parts(Runtime::window(threads));
  Meat total = ClusterChanges(rows.width(), rows.k(), runtime).meat;
  const Runtime::Stage stage(runtime, starts.back());
  const auto work = [&](Index task, int) {
    ClusterChanges changes(rows.width(), rows.k(), runtime);
    const Indices order(sorted.first.begin() + starts[cuts[task]],
                        sorted.first.begin() + starts[cuts[task + 1]]);
    const Rows all{0, std::ssize(order), order.data()};
    Block block;
    WhitenedRows::Scratch scratch;
    for (Index first = 0, g = cuts[task]; first < all.count; first += design.block_rows()) {
      runtime.poll();
      const Rows part = all.slice(first, design.block_rows());
      design.fetch(all.slice(first + part.count, part.count));
      const WhitenedRows::Values values = rows(part, block, scratch);
      for (Index done = 0; done < part.count;) {
        const Index left = starts[g + 1] - starts[cuts[task]] - first - done;
        const Index count = std::min(left, part.count - done);
        changes.add(values, std::exchange(done, done + count), count);
        if (count < left) continue;
        changes.end_cluster();
        ++g;
      }
    }
    runtime.advance(all.count);
    parts[task % std::ssize(parts)] = std::move(changes.meat);
  };
  runtime.in_order(tasks, threads, work, [&](Index task) {
    const Meat& part = parts[task % std::ssize(parts)];
    for (Index t = 0; t < rows.k(); ++t) total.of_target[t] += part.of_target[t];
    total.of_way[0] += part.of_way[0];
    total.least_complement = std::min(total.least_complement, part.least_complement);
  });
  return total;
}

Meat refitted_meat(const WhitenedRows& rows, const Fit& fit, Sample& sample,
                   const Features& features, const Codes& clusters, const FitAgain& refit,
                   Indices& lost) {
  Runtime& runtime = sample.runtime;
  const Design given = sample.given_rows()->with_features(features);
  const Index m = fit.coef.rows();
  // The map from a change of the fit's functions to whitened coordinates.
  const VecD scale =
      row_norms(rows.functions.cast<double>()).unaryExpr(&nearest_power).cwiseInverse();
  const MatDd even = scale_rows(scale, rows.functions);
  const MatDd normal = orthonormalise(even, runtime).root;
  const MatDd whiten =
      product(normal, scale_rows(scale, product(even, normal, runtime)).transpose(), runtime);
  const MatDd before = prediction_functions(fit).middleCols(rows.first(), rows.k());
  Meat meat{std::vector<MatD>(rows.k(), MatD::Zero(rows.width(), rows.width())), {}};
  const Runtime::Stage stage(runtime, 4 * clusters.count() * given.count());
  for (Index g = 0; g < clusters.count(); ++g) {
    runtime.poll();
    const auto fill = [&](Rows part, std::shared_ptr<void>&, const Columns& out) {
      values_of(out).setOnes();
      if (given.weights()) given.weights()->load(part, 0, nullptr, out);
      for (Index i = 0; i < part.count; ++i) {
        if (clusters.of_row[given.key_row(part[i])] == g) out.hi[i] = 0;
      }
    };
    const Design rest = given.with_weights(given.with_computed(0, fill).weights().value());
    std::optional<Factors> factors;
    if (sample.factors() != nullptr)
      factors.emplace(sample.factors()->keys(), rest.key_weights(runtime), runtime);
    Sample smaller(rest, factors ? &*factors : nullptr, sample.intercept, sample.precision,
                   runtime);
    smaller.keep_origin();
    const Fit without = refit(smaller);
    std::ranges::copy(without.report.dependent, std::back_inserter(lost));
    MatDd after = prediction_functions(without).middleCols(rows.first(), rows.k());
    for (Index j = 0; j < m; ++j)
      after.row(m) += after.row(j) * Dd::sum(fit.predictor.centre[j], -without.predictor.centre[j]);
    const MatD changes = product(whiten, MatDd(after - before), runtime).cast<double>() *
                         rows.unit.cwiseInverse().asDiagonal();
    for (Index t = 0; t < rows.k(); ++t)
      multiply<double>(meat.of_target[t], Update::add, changes.col(t), changes.col(t).transpose(),
                       runtime);
  }
  return meat;
}

}  // namespace gramfit::detail
