// Gaussians whose centres, or width, the data chooses. Points are columns here.
#include "algebra/multiply.hpp"
#include "basis/column_statistics.hpp"
#include "basis/term.hpp"
#include "runtime/random.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

constexpr Index kFewestSampled = 4096;
constexpr Index kSampledPerCenter = 4;
constexpr int kLloydSteps = 8;

VecD squared_distances(const MatD& points, const VecD& from) {
  return (points.colwise() - from).colwise().squaredNorm();
}

// k-means++ (Arthur and Vassilvitskii, 2007): each centre is a point, drawn in proportion to its
// squared distance from those so far.
Indices draw_centers(const MatD& points, Index count, std::uint64_t seed, Runtime& runtime) {
  const RandomStream stream(seed, 1);
  Indices drawn;
  VecD chance = VecD::Ones(points.cols());
  while (std::ssize(drawn) < count && chance.sum() > 0) {
    runtime.poll();
    double left = stream.uniform(drawn.size()) * chance.sum();
    Index pick = 0;
    for (Index i = 0; i < chance.size() && left >= 0; ++i) {
      if (chance[i] > 0) pick = i;
      left -= chance[i];
    }
    const VecD squares = squared_distances(points, points.col(pick));
    chance = drawn.empty() ? squares : VecD(chance.cwiseMin(squares));
    drawn.push_back(pick);
  }
  return drawn;
}

// Lloyd's step: each centre moves to the mean of the points that are nearest to it.
void move_centers(const MatD& points, MatD& centers, Runtime& runtime) {
  const VecD squares = centers.colwise().squaredNorm();
  MatD sums = MatD::Zero(centers.rows(), centers.cols());
  VecD counts = VecD::Zero(centers.cols());
  for (Index first = 0; first < points.cols(); first += blocking::kRows) {
    const auto part = points.middleCols(first, std::min(blocking::kRows, points.cols() - first));
    const MatD products = product(centers.transpose(), part, runtime);
    for (Index i = 0; i < part.cols(); ++i) {
      Eigen::Index nearest = 0;
      (squares - 2 * products.col(i)).minCoeff(&nearest);
      sums.col(nearest) += part.col(i);
      ++counts[nearest];
    }
  }
  for (Index c = 0; c < centers.cols(); ++c) {
    if (counts[c] > 0) centers.col(c) = sums.col(c) / counts[c];
  }
}

// The root mean square of the distance from each centre to the nearest other one. Where there is
// none, the points stand in.
double width_for(const MatD& centers, const MatD& points, Runtime& runtime) {
  VecD nearest(centers.cols());
  for (Index c = 0; c < centers.cols(); ++c) {
    runtime.poll();
    const VecD squares = squared_distances(centers, centers.col(c));
    nearest[c] = (squares.array() > 0).select(squares, kInfinity).minCoeff();
  }
  if (!nearest.allFinite()) nearest = squared_distances(points, centers.col(0));
  return nearest.isZero(0) ? 1.0 : std::sqrt(nearest.mean());
}

class PendingGaussian : public PendingTerm {
 public:
  /// `given` is empty if `count` centres are to be found.
  PendingGaussian(MatD given, Index count, std::optional<double> width, std::uint64_t seed)
      : given_(std::move(given)), count_(count), width_(width), seed_(seed) {}

  [[nodiscard]] std::string kind() const override { return "gaussian"; }
  [[nodiscard]] Record arguments() const override {
    if (given_.size() > 0) return {{"centers", {to_matrix(given_.transpose())}}, {"width", {}}};
    return {{"centers", {}},
            {"width", to_value(width_)},
            {"n_centers", to_value(count_)},
            {"seed", {seed_}}};
  }

  void require_inputs(Index count) const override {
    if (given_.size() > 0) gaussian(given_, 1)->require_inputs(count);
  }

  [[nodiscard]] std::shared_ptr<const Term> learn(ColumnStatistics& statistics,
                                                  const Indices& inputs) const override {
    MatD points =
        statistics.sample(inputs, std::max(kFewestSampled, kSampledPerCenter * count_), seed_);
    if (points.cols() < count_)
      refuse("n_centers is ", count_, " for ", points.cols(),
             " rows; ask for no more centres than rows");
    // Distances are taken about a point of the data and in its own unit, so that none cancels or
    // overflows.
    const VecD origin = points.col(0);
    const double unit = nearest_power((points.colwise() - origin).cwiseAbs().maxCoeff());
    points = (points.colwise() - origin) / unit;
    Runtime& runtime = statistics.runtime();
    if (given_.size() > 0)
      return gaussian(given_,
                      unit * width_for((given_.colwise() - origin) / unit, points, runtime));
    MatD centers =
        points(Eigen::seqN(0, points.rows()), draw_centers(points, count_, seed_, runtime));
    for (int step = 0; step < kLloydSteps; ++step) move_centers(points, centers, runtime);
    return gaussian((unit * centers).colwise() + origin,
                    width_ ? *width_ : unit * width_for(centers, points, runtime));
  }

 private:
  static std::shared_ptr<const Term> gaussian(const MatD& centers, double width) {
    return Basis::gaussian(view(centers.data(), centers.cols(), centers.rows()), width)
        .terms()[0]
        ->term;
  }

  MatD given_;
  Index count_;
  std::optional<double> width_;
  std::uint64_t seed_;
};

}  // namespace
}  // namespace detail

Basis Basis::gaussian(const View& centers) {
  const std::vector<double> points = detail::read_points(centers, "centers");
  return Basis(std::make_shared<detail::PendingGaussian>(
      detail::map(points).reshaped(centers.cols, centers.rows), 1, std::nullopt, 0));
}

Basis Basis::gaussian_centers(Index count, std::optional<double> width, std::uint64_t seed) {
  detail::require_at_least("n_centers", count, 1);
  if (width) detail::require_positive("width", *width);
  return Basis(std::make_shared<detail::PendingGaussian>(detail::MatD(), count, width, seed));
}

}  // namespace gramfit
