#include "inference/confined.hpp"

#include "algebra/eigenvalues.hpp"
#include "algebra/ldlt.hpp"
#include "algebra/multiply.hpp"
#include "runtime/random.hpp"
#include "scan/scan.hpp"

namespace gramfit::detail {
namespace {

// This only picks the candidates, so it is generous.
constexpr double kSmallMeat = 1e-8;
constexpr double kNoVariation = 1e-13;

MatD eigenvectors_below(const MatD& matrix, double limit, Runtime& runtime) {
  const Eigenpairs pairs = eigenpairs(matrix, runtime);
  Indices small = first_indices(matrix.rows());
  std::erase_if(small, [&](Index i) { return pairs.values[i] > limit; });
  return pairs.vectors(Eigen::seqN(0, matrix.rows()), small);
}

Index cluster_of(const Design& design, const Codes* clusters, Index row) {
  return clusters != nullptr ? clusters->of_row[design.key_row(row)] : design.x().row_number(row);
}

}  // namespace

// Give each cluster a random number, and let C be the diagonal matrix of the rows' numbers. For
// orthonormal columns Q, the directions sought span the largest subspace that C maps into itself.
// With B = QᵀCQ, the vectors that C keeps within the span of Q are the null space of QᵀC²Q − B².
MatD confined_directions(const GaussianFit& fit, const std::function<WhitenedRows()>& whiten,
                         const Design& design, const Codes* clusters, const MatD& meat,
                         double error, Runtime& runtime) {
  const Index width = meat.rows();
  const double size = std::max(1.0, meat.diagonal().maxCoeff());
  if (!meat.allFinite() ||
      Ldlt::factor(meat / size - kSmallMeat * MatD::Identity(width, width), runtime))
    return MatD::Zero(width, 0);
  const MatD candidates = eigenvectors_below(meat, kSmallMeat * size, runtime);
  const Index z = candidates.cols();
  if (z == 0) return MatD::Zero(width, 0);

  WhitenedRows rows = whiten();
  rows.turn(fit, candidates.cast<Dd>(), runtime);
  const RandomStream stream(0);
  Pass pass(design, design.all(), cells(design.row_width() + 3 * z, z) / 4, runtime,
            2 * cells(z, z));
  std::vector<WhitenedRows::Scratch> scratch(pass.threads());
  const VecD sums = pass.sum<double>(2 * z * z, [&](const Visit& at, double* out) {
    const Columns q = rows(at.rows, at.block, scratch[at.worker]).whitened;
    MatD both(at.rows.count, 2 * z);
    both.leftCols(z) = values_of(q).topRows(at.rows.count);
    for (Index i = 0; i < at.rows.count; ++i) {
      const Index cluster = cluster_of(design, clusters, at.rows[i]);
      both.row(i).tail(z) = (stream.uniform(cluster) - 0.5) * both.row(i).head(z);
    }
    Eigen::Map<MatD>(out, z, 2 * z) += product(MatD(both.rightCols(z).transpose()), both, runtime);
  });
  const MatD products = sums.reshaped(z, 2 * z);
  MatD kept = MatD::Identity(z, z);
  for (Index before = z + 1; kept.cols() > 0 && kept.cols() < before;) {
    before = kept.cols();
    const auto within = [&](const MatD& square) {
      return product(MatD(kept.transpose()), product(square, kept, runtime), runtime);
    };
    const MatD first = within(products.leftCols(z));
    const MatD variation = within(products.rightCols(z)) - product(first, first, runtime);
    kept = product(kept, eigenvectors_below(variation, kNoVariation + 4 * error, runtime), runtime);
  }
  return product(candidates, kept, runtime);
}

Indices confined_features(const Design& given, const Factors& factors, const Codes* clusters,
                          Runtime& runtime) {
  constexpr Index kUnseen = -1;
  constexpr Index kSeveral = -2;
  Indices home;
  Index open = 0;
  Block block;
  const auto start = [&] { home.assign(open = given.m(), kUnseen); };
  const auto look_at = [&](Rows all) {
    for (Index first = 0; first < all.count && open > 0; first += given.block_rows()) {
      runtime.poll();
      const Rows rows = all.slice(first, given.block_rows());
      given.pack_unweighted(rows, false, block);
      for (Index i = 0; i < rows.count; ++i) {
        const Index key = given.key_row(rows[i]);
        if (factors.codes[0].of_row[key] < 0 || !factors.counts(key)) continue;
        const Index cluster = cluster_of(given, clusters, rows[i]);
        for_each_value(given, block, i, [&](Index j, Dd value) {
          if (value.hi == 0 || home[j] == cluster || home[j] == kSeveral) return;
          open -= home[j] == kUnseen ? 0 : 1;
          home[j] = home[j] == kUnseen ? cluster : kSeveral;
        });
      }
    }
  };
  // Most features show themselves in two clusters within the first rows, or within a scan's sample.
  start();
  look_at(given.all());
  if (open > 0 && given.scan() != nullptr) {
    start();
    const auto merge = [&](const Value& part) {
      for (Index j = 0; j < given.m(); ++j) {
        const Index other = std::get<Indices>(part.data).at(j);
        if (other != kUnseen) home[j] = home[j] == kUnseen || home[j] == other ? other : kSeveral;
      }
    };
    given.scan()->for_each_window(runtime, look_at, {{[&] { return Value{home}; }, merge}});
  }
  Indices found = first_indices(given.m());
  std::erase_if(found, [&](Index j) { return home[j] < 0; });
  return found;
}

}  // namespace gramfit::detail
