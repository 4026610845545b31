#include "solvers/active_set/active_set.hpp"

#include <bit>
#include <map>

#include "algebra/pivoted_cholesky.hpp"
#include "gram/probes.hpp"

namespace gramfit::detail {
namespace {

// A face's first visits may be needed to polish its minimum.
constexpr int kMostVisits = 4;
// Coefficients are freed this many at a time, or a quarter of those that are free already.
constexpr Index kFewestReleased = 8;
// From here a blocked factorisation beats appending the columns.
constexpr Index kFewestBlocked = 48;
// In double, a column is tested for dependence once this little of its norm is left.
constexpr double kSuspectPivot = 1e-2;
// Below this fraction of the largest, an entry of a null vector or a slope along it is rounding.
constexpr double kNullNoise = 1e-7;
constexpr double kExtendedNullNoise = 1e-13;

}  // namespace

ActiveSet::ActiveSet(GramColumns& gram, VecDd start, ExpansionPoint expansion)
    : gram_(&gram),
      expansion_(std::move(expansion)),
      x_(std::move(start)),
      state_(gram.m(), State::held),
      factor_(gram.extended()) {}

void ActiveSet::set_costs(Costs costs) {
  bool same_hessian = costs_.diagonal.size() > 0 && costs.matrix.empty();
  for (const Index j : gram_->known) {
    same_hessian = same_hessian && (costs.diagonal[j] - costs_.diagonal[j]).hi == 0 &&
                   (state_[j] != State::free || costs.lower[j] < costs.upper[j]);
    if (x_[j].hi <= costs.lower[j] && (x_[j] - costs.lower[j]).hi < 0) x_[j] = costs.lower[j];
    if (x_[j].hi >= costs.upper[j] && (x_[j] - costs.upper[j]).hi > 0) x_[j] = costs.upper[j];
    if (costs.lower[j] == costs.upper[j]) x_[j] = costs.lower[j];
    if (state_[j] == State::barred) state_[j] = State::held;
  }
  costs_ = std::move(costs);
  // Features that have no column yet may have gained a quadratic cost too.
  size_ = gram_->norm.head(x_.size());
  for (Index j = 0; j < x_.size(); ++j) {
    if (costs_.diagonal[j].hi > 0)
      size_[j] = hypotenuse(size_[j], std::sqrt(costs_.diagonal[j].hi));
  }
  if (!same_hessian) return refactor();
  for (std::size_t p = 0; p < free_.size(); ++p) pieces_[p] = piece_of(free_[p], true);
}

// Frees every coefficient that is neither at a bound nor at a corner of its cost.
void ActiveSet::refactor() {
  std::ranges::fill(state_, State::held);
  free_.clear();
  pieces_.clear();
  factor_ = UpdatedCholesky(gram_->extended());
  response_.reset();
  Indices inside;
  for (const Index j : gram_->known) {
    const Piece piece = piece_of(j, true);
    if (piece.from < x_[j].hi && x_[j].hi < piece.to) inside.push_back(j);
  }
  const Index count = std::ssize(inside);
  if (!gram_->extended() && count >= kFewestBlocked) {
    MatD hessian(count, count);
    for (Index c = 0; c < count; ++c)
      hessian.col(c) = hessian_column(inside[c], inside).cast<double>();
    if (factor_.factor(std::move(hessian), gram_->runtime)) free_ = inside;
  }
  for (const Index j : free_) {
    state_[j] = State::free;
    pieces_.push_back(piece_of(j, true));
  }
  for (const Index j : inside) {
    if (state_[j] == State::held) try_to_free(j, piece_of(j, true));
  }
}

ActiveSet::Piece ActiveSet::piece_of(Index j, bool up) const {
  const double lower = costs_.lower[j];
  const double upper = costs_.upper[j];
  if (costs_.below[j].hi == costs_.above[j].hi) return {lower, upper, costs_.above[j]};
  if (x_[j].hi > 0 || (x_[j].hi == 0 && (up ? upper > 0 : lower >= 0)))
    return {std::max(lower, 0.0), upper, costs_.above[j]};
  return {lower, std::min(upper, 0.0), costs_.below[j]};
}

Dd ActiveSet::downhill(Index j) const {
  const Dd loss = gram_->place[j] >= 0 ? gradient_[j] : expansion_.gradient[j];
  if (penalty_gradient_.size() > 0) return loss - penalty_gradient_[j];
  return costs_.diagonal[j].hi == 0 || x_[j].hi == 0 ? loss : loss - costs_.diagonal[j] * x_[j];
}

double ActiveSet::gain(Index j, bool up) const {
  if (up ? x_[j].hi >= costs_.upper[j] : x_[j].hi <= costs_.lower[j]) return -kInfinity;
  const double slope = (downhill(j) - piece_of(j, up).slope).hi;
  return up ? slope : -slope;
}

// A slope below this is not worth following, since it is within the noise.
double ActiveSet::tolerance(Index j) const {
  const double data =
      expansion_.gradient_noise + gram_->noise * distance_ + kExtendedNoise * data_magnitude_;
  const double penalty =
      costs_.matrix.empty() ? costs_.diagonal[j].hi * std::abs(x_[j].hi) : size_[j] * magnitude_;
  return (gram_->spread[j] * data + kExtendedNoise * penalty) / 4;
}

VecDd ActiveSet::hessian_column(Index j, const Indices& rows) const {
  const SparseDd& matrix = costs_.matrix;
  VecDd column(rows.size());
  for (Index p = 0; p < column.size(); ++p) {
    column[p] = gram_->entry(rows[p], j);
    if (rows[p] == j) column[p] += costs_.diagonal[j];
    if (rows[p] != j && !costs_.matrix.empty()) column[p] += matrix.coeff(rows[p], j);
  }
  return column;
}

// The gradient is always taken afresh from the expansion point, so that errors do not pile up.
void ActiveSet::update_gradient() {
  const Indices& known = gram_->known;
  const Index count = std::ssize(known);
  Planes sum(count, 1, gram_->extended());
  MatD sizes(count, 3);  // Of the step, and of x with and without the penalty.
  std::vector<Pair> steps(count);
  for (Index c = 0; c < count; ++c) {
    const Dd step = x_[known[c]] - expansion_.point[known[c]];
    steps[c] = {step.hi, step.lo};
    const double value = x_[known[c]].hi;
    sizes.row(c) << step.hi * gram_->spread[known[c]], value * size_[known[c]],
        value * gram_->norm[known[c]];
  }
  for (Index first = 0; first < count; ++first) {
    const Index start = first;
    while (first < count && steps[first].hi != 0) ++first;
    if (first == start) continue;
    kernels().vectors.subtract_combination(gram_->entries.block(0, start, count, first - start),
                                           &steps[start], sum.block(0, 0, count, 1));
  }
  gradient_.resize(x_.size());
  for (Index c = 0; c < count; ++c)
    gradient_[known[c]] = expansion_.gradient[known[c]] + sum.get(c);
  penalty_gradient_ = costs_.matrix.empty() ? VecDd() : VecDd(times(costs_.matrix, x_));
  distance_ = safe_norm(sizes.col(0));
  magnitude_ = safe_norm(sizes.col(1));
  data_magnitude_ = safe_norm(sizes.col(2));
}

std::optional<VecDd> ActiveSet::try_to_free(Index j, const Piece& piece) {
  gram_->runtime.poll();
  const VecDd row = factor_.forward(hessian_column(j, free_));
  const Dd diagonal = gram_->entry(j, j) + costs_.diagonal[j];
  const Dd pivot = diagonal - (gram_->extended() ? row.cwiseProduct(row).sum()
                                                 : Dd(row.cast<double>().squaredNorm()));
  const double left = std::sqrt(std::max(0.0, pivot.hi));
  const VecD& rounding = gram_->moments.sensitivity;
  if (gram_->extended() || left <= kSuspectPivot * size_[j] + kStoredRounding * rounding[j]) {
    // The test is that of RankTest.
    VecDd combination = factor_.backward(row);
    const VecD terms = combination.cast<double>().cwiseAbs();
    const double extent = hypotenuse(size_[j], safe_norm(terms.cwiseProduct(size_(free_))));
    if (!(left > kStoredRounding * (rounding[j] + terms.dot(rounding(free_))) +
                     std::sqrt(gram_->noise) * extent))
      return combination;
  }
  factor_.append(row, pivot);
  free_.push_back(j);
  pieces_.push_back(piece);
  state_[j] = State::free;
  response_.reset();
  return std::nullopt;
}

void ActiveSet::hold(Index position) {
  state_[free_[position]] = State::held;
  factor_.remove(position);
  free_.erase(free_.begin() + position);
  pieces_.erase(pieces_.begin() + position);
  response_.reset();
  for (const Index j : gram_->known) {
    if (state_[j] == State::barred) state_[j] = State::held;
  }
}

bool ActiveSet::stationary() const {
  for (std::size_t p = 0; p < free_.size(); ++p) {
    if (std::abs((downhill(free_[p]) - pieces_[p].slope).hi) > tolerance(free_[p])) return false;
  }
  return true;
}

// The steepest first, for features of one size.
Indices ActiveSet::violators() const {
  std::vector<std::pair<double, Index>> found;
  for (const Index j : gram_->known) {
    if (state_[j] != State::held) continue;
    // Most are far inside the corner of their cost, which shows without any low parts.
    if (x_[j].hi == 0 && costs_.matrix.empty() && gradient_[j].hi > costs_.below[j].hi &&
        gradient_[j].hi < costs_.above[j].hi)
      continue;
    if (const double slope = violation(j); slope > tolerance(j))
      found.emplace_back(-slope / size_[j], j);
  }
  std::ranges::sort(found);
  Indices features;
  for (const auto& [rank, j] : found) features.push_back(j);
  return features;
}

std::uint64_t ActiveSet::face() const {
  std::uint64_t hash = 0;
  for (const Index j : gram_->known) {
    const double value = state_[j] == State::free ? std::copysign(1.0, x_[j].hi) : x_[j].hi;
    hash = (std::rotl(hash, 23) ^ std::bit_cast<std::uint64_t>(value)) * 0x9E3779B97F4A7C15 +
           static_cast<std::uint64_t>(state_[j]);
  }
  return hash;
}

// Of several that are freed together, some may be sent the wrong way and held again at once. But
// the step goes downhill, so not all of them.
void ActiveSet::release(const Indices& candidates) {
  const Index most = std::max(kFewestReleased, std::ssize(free_) / 4);
  Index freed = 0;
  for (const Index j : candidates) {
    const bool up = gain(j, true) >= gain(j, false);
    const std::optional<VecDd> combination = try_to_free(j, piece_of(j, up));
    if (combination ? freed > 0 || exchange(j, up, *combination) : ++freed == most) return;
  }
}

// A dependent feature can take over from the free ones without changing the fit. The costs alone
// then say whether that pays, and it goes on until some coefficient meets the end of its piece.
// Returns whether the point has moved.
bool ActiveSet::exchange(Index j, bool up, const VecDd& combination) {
  const Piece piece = piece_of(j, up);
  const double sign = up ? 1.0 : -1.0;
  const VecDd direction = combination * Dd(-sign);
  const VecD extents = direction.cast<double>().cwiseAbs().cwiseProduct(size_(free_));
  const double noise = gram_->extended() ? kExtendedNullNoise : kNullNoise;
  const double least = noise * hypotenuse(size_[j], safe_norm(extents));
  Dd slope = scaled(piece.slope, sign);
  double slopes = std::abs(slope.hi);
  const double own_end = up ? piece.to : piece.from;
  double length = std::abs(own_end - x_[j].hi);
  Index blocker = -1;
  const auto end_of = [&](Index p) {
    return direction[p].hi > 0 ? pieces_[p].to : pieces_[p].from;
  };
  for (Index p = 0; p < direction.size(); ++p) {
    slope += pieces_[p].slope * direction[p];
    slopes += std::abs(pieces_[p].slope.hi * direction[p].hi);
    const double room = (end_of(p) - x_[free_[p]].hi) / direction[p].hi;
    if (extents[p] > least && room < length) std::tie(length, blocker) = std::pair(room, p);
  }
  const bool pays = slope.hi < -noise * slopes;
  if (pays && length == kInfinity) {
    VecD& ray = rays_.emplace_back(VecD::Zero(x_.size()));
    ray(free_) = (extents.array() > 1e3 * least).select(direction.cast<double>(), 0.0);
    ray[j] = sign;
    costs_.lower[j] = costs_.upper[j] = x_[j].hi;
  }
  if (!pays || length == kInfinity) {
    state_[j] = State::barred;
    return false;
  }
  for (Index p = 0; p < direction.size(); ++p) x_[free_[p]] += direction[p] * length;
  x_[j] = blocker < 0 ? Dd(own_end) : x_[j] + sign * length;
  if (blocker >= 0) {
    x_[free_[blocker]] = end_of(blocker);
    hold(blocker);
    try_to_free(j, piece);
  }
  update_gradient();
  return true;
}

void ActiveSet::descend() {
  std::vector<Dd> slopes(free_.size());
  for (std::size_t p = 0; p < free_.size(); ++p) slopes[p] = downhill(free_[p]) - pieces_[p].slope;
  for (Dd left = 1.0; !free_.empty();) {
    gram_->runtime.poll();
    const Index count = std::ssize(free_);
    const VecDd step =
        factor_.backward(factor_.forward(Eigen::Map<const VecDd>(slopes.data(), count)));
    const auto end_of = [&](Index p) { return step[p].hi > 0 ? pieces_[p].to : pieces_[p].from; };
    VecD room = VecD::Constant(count, kInfinity);
    for (Index p = 0; p < count; ++p) {
      if (step[p].hi != 0 && std::isfinite(end_of(p)))
        room[p] = std::max(0.0, (Dd(end_of(p)) - x_[free_[p]]).hi / step[p].hi);
    }
    // The slopes shrink in proportion along a Newton step, so `left` stands for that.
    const double shortest = room.minCoeff();
    const bool whole = !(shortest < left.hi);
    const Dd length = whole ? left : Dd(shortest);
    for (Index p = 0; p < count; ++p) x_[free_[p]] += step[p] * length;
    if (whole) return;
    left -= length;
    for (Index p = count - 1; p >= 0; --p) {
      if (room[p] > shortest) continue;
      x_[free_[p]] = end_of(p);
      hold(p);
      slopes.erase(slopes.begin() + p);
    }
  }
}

void ActiveSet::minimise() {
  std::map<std::uint64_t, int> visits;
  for (;;) {
    update_gradient();
    const bool level = stationary();
    const Indices candidates = violators();
    const int visit = ++visits[face()];
    if ((level && candidates.empty()) || visit > kMostVisits || !std::isfinite(magnitude_)) return;
    if (level || visit > 1) release(candidates);
    descend();
  }
}

std::pair<Dd, double> ActiveSet::change() const {
  Dd rss;
  double squares = 0;
  for (const Index j : gram_->known) {
    const Dd step = x_[j] - expansion_.point[j];
    if (step.hi == 0) continue;
    rss -= step * (expansion_.gradient[j] + gradient_[j]);
    squares += step.hi * (expansion_.gradient[j] - gradient_[j]).hi;
  }
  return {rss, std::sqrt(std::abs(squares) + gram_->noise * distance_ * distance_)};
}

double ActiveSet::nearest_end(Index position) const {
  const double value = x_[free_[position]].hi;
  const Piece& piece = pieces_[position];
  return value - piece.from < piece.to - value ? piece.from : piece.to;
}

ActiveSet::Sensitivity ActiveSet::sensitivity() {
  const Index count = std::ssize(free_);
  if (!response_) {
    response_ = {.response = VecD::Zero(count)};
    const MatD random = probes(count);
    for (Index r = 0; r < random.rows(); ++r) {
      const VecDd half =
          factor_.forward(random.row(r).transpose().cwiseProduct(size_(free_)).cast<Dd>());
      response_->trace += half.cast<double>().squaredNorm();
      response_->response +=
          factor_.backward(half).cast<double>().cwiseProduct(size_(free_)).cwiseAbs2();
    }
    response_->inverse_norm = std::sqrt(response_->response.sum());
    response_->response = response_->response.cwiseSqrt().cwiseQuotient(size_(free_));
  }
  Sensitivity result = *response_;
  // Errors in r reach the solution through the root of the inverse only.
  const double residual = expansion_.residual_noise / std::sqrt(std::max(1.0, result.inverse_norm));
  const auto include = [&](Index j, double unmet) {
    if (size_[j] == 0) return;
    const double noise = 4 * tolerance(j) + gram_->spread[j] * residual;
    result.noise = std::max(result.noise, std::max(noise, unmet) / size_[j]);
  };
  for (Index p = 0; p < count; ++p)
    include(free_[p], std::abs((downhill(free_[p]) - pieces_[p].slope).hi));
  for (const Index j : gram_->known) {
    // Only double-double is sure that a barred feature is dependent, and so has no slope.
    const bool counts =
        state_[j] == State::held || (state_[j] == State::barred && !gram_->extended());
    if (counts && violation(j) > -4 * tolerance(j)) include(j, violation(j));
  }
  return result;
}

Indices ActiveSet::ties(double noise) const {
  Indices tied;
  for (const Index j : gram_->known) {
    if (state_[j] == State::barred ||
        (state_[j] == State::held && violation(j) >= -noise * size_[j]))
      tied.push_back(j);
  }
  return tied;
}

// The optimum is not unique if the Hessian has a null vector that moves only free and tied
// coefficients, each of the latter in its own direction. That is so just if ½dᵀAd, less the
// distance that the tied ones move, has no minimum over such d: a problem of this same kind.
ActiveSet::Rays ActiveSet::flat_rays(const Indices& tied, const Indices& resting,
                                     double noise) const {
  const Index m = x_.size();
  ActiveSet cone = *this;
  Costs& costs = cone.costs_;
  cone.x_.setZero();
  cone.expansion_ = {
      .point = VecDd::Zero(m), .gradient = VecDd::Zero(m), .rss = {}, .mean_response = {}};
  costs.lower.setZero();
  costs.upper.setZero();
  costs.below.setZero();
  costs.above.setZero();
  std::ranges::fill(cone.pieces_, Piece{-kInfinity, kInfinity, {}});
  const auto allow = [&](Index j, bool up, bool down) {
    const double push = size_[j] > 0 ? size_[j] : 1.0;
    cone.state_[j] = State::held;
    costs.upper[j] = up ? kInfinity : 0.0;
    costs.lower[j] = down ? -kInfinity : 0.0;
    costs.above[j] = -push;
    costs.below[j] = push;
  };
  for (auto p = resting.rbegin(); p != resting.rend(); ++p) {
    const bool up = nearest_end(*p) == pieces_[*p].from;
    cone.hold(*p);
    allow(free_[*p], up, !up);
  }
  for (const Index j : tied) {
    const double enough = std::min(violation(j), -noise * size_[j]);
    allow(j, gain(j, true) >= enough, gain(j, false) >= enough);
  }
  cone.minimise();
  return {std::move(cone.rays_), cone.sensitivity().inverse_norm};
}

}  // namespace gramfit::detail
