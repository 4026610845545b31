#include "glm/separation.hpp"

#include <atomic>

#include "results/response.hpp"

namespace gramfit::detail {
namespace {

// A row that the guess moves by less than this is to stay where it is.
constexpr double kLeastMove = 0.1;
// So little of the guess may be left, once the rows that stay have been fitted.
constexpr double kLeastSeparation = 0.01;
// What the rounding of a direction leaves in any row: for its largest move, and at the least.
constexpr double kRoundingOfMoves = 1e-13;
constexpr double kNoMove = kLeastEscape / 100;
constexpr int kMostProjections = 8;
// Each round of pure levels may leave more. Any beyond these are found as other directions are.
constexpr int kMostRoundsOfLevels = 16;

[[noreturn]] void refuse_complete_separation(const GlmRows& rows) {
  refuse(
      "every row is separated: some direction fits them all perfectly, so the coefficients would "
      "be infinite; give lam > 0, such as lam=1",
      rows.factors ? ", and absorb fewer effects" : "");
}

// How far a link moves each row of the block towards a perfect fit.
Observed::Values moves_of(const GlmRows::Scratch& scratch, Index link) {
  Observed::Values toward{};
  Movement unused;
  kernels().families.widen_movement(scratch.seen.at(scratch.link(link)), scratch.link(link),
                                    toward.data(), unused);
  return toward;
}

// Least squares of a link, with equal weights.
Fit projection(const GlmRows& rows, const StepSolver& solver, const Link& target, bool unending) {
  const auto fill = [](Rows, GlmRows::Scratch& scratch, const Columns& out) {
    for (Index i = 0; i < out.rows; ++i) {
      out.hi[i] = scratch.seen.weights[i] != 0 ? 1 : 0;
      out.hi[out.stride + i] = out.hi[i] != 0 ? scratch.link(0)[i] : 0.0;
    }
  };
  return solver.solve_unpenalised(rows.working({target}, 1, fill, Precision::automatic)->sample,
                                  unending);
}

// Leaves out the rows that the link moves by more than `least`, unless no other would remain.
bool leaves_some(GlmRows& rows, const Link& link, double least) {
  const double left = rows.sum({link}, 1, [&](Rows block, GlmRows::Scratch& scratch, double* out) {
    const Observed::Values moves = moves_of(scratch, 0);
    for (Index i = 0; i < block.count; ++i)
      out[0] += moves[i] <= least && scratch.seen.weights[i] != 0 ? 1 : 0;
  })[0];
  if (left == 0) return false;
  Observations every = rows.observations;
  every.left_out = nullptr;
  const auto linked = std::make_shared<const LinkedRows>(rows.space, std::move(every),
                                                         std::vector{link}, rows.extended);
  rows.leave_out([linked, least](Rows block, std::uint8_t* marks) {
    GlmRows::Scratch scratch;
    linked->load(block, scratch);
    const Observed::Values moves = moves_of(scratch, 0);
    for (Index i = 0; i < block.count; ++i) marks[i] |= moves[i] > least ? 1 : 0;
  });
  return true;
}

// For each row of the keys: bit 0 marks one with a row that is not on the upper edge, and bit 1 one
// with a row that is not on the lower.
std::vector<std::uint8_t> edge_kinds(const GlmRows& rows) {
  const bool logit = rows.family().kind == Family::Kind::binomial;
  std::vector<std::array<std::atomic<bool>, 2>> bits(rows.design.key_count());
  const auto mark = [&](Rows block, GlmRows::Scratch& scratch, double*) {
    const Observed& seen = scratch.seen;
    for (Index i = 0; i < block.count; ++i) {
      if (seen.weights[i] == 0) continue;
      auto& own = bits[rows.design.key_row(block[i])];
      if (!logit || seen.y[i] != 1) own[0].store(true, std::memory_order_relaxed);
      if (seen.y[i] != 0) own[1].store(true, std::memory_order_relaxed);
    }
  };
  const auto kinds = [&] {
    std::vector<std::uint8_t> all(bits.size());
    for (std::size_t key = 0; key < bits.size(); ++key)
      all[key] = (bits[key][0] ? 1 : 0) | (bits[key][1] ? 2 : 0);
    return all;
  };
  const auto write = [&] {
    const std::vector<std::uint8_t> all = kinds();
    return Value{Indices(all.begin(), all.end())};
  };
  const auto merge = [&](const Value& part) {
    for (std::size_t key = 0; key < bits.size(); ++key) {
      const Index kind = std::get<Indices>(part.data).at(key);
      if (kind % 2 != 0) bits[key][0] = true;
      if (kind / 2 != 0) bits[key][1] = true;
    }
  };
  rows.sum({}, 0, mark, {{write, merge}});
  return kinds();
}

}  // namespace

void leave_out_pure_levels(GlmRows& rows) {
  if (!rows.factors) return;
  constexpr std::uint8_t kMixed = 3;
  const bool logit = rows.family().kind == Family::Kind::binomial;
  std::vector<std::uint8_t> kinds = edge_kinds(rows);
  std::vector<std::uint8_t> marks;
  bool again = true;
  for (int round = 0; round < kMostRoundsOfLevels && std::exchange(again, false); ++round) {
    for (const Codes& codes : rows.factors->codes) {
      std::vector<std::uint8_t> of_level(codes.count() + 1);
      for (std::size_t row = 0; row < kinds.size(); ++row)
        of_level[codes.of_row[row] + 1] |= kinds[row];
      if (std::ranges::all_of(of_level, [](int kind) { return kind % kMixed == 0; })) continue;
      marks.resize(kinds.size());
      for (std::size_t row = 0; row < kinds.size(); ++row) {
        if (of_level[codes.of_row[row] + 1] == kMixed || kinds[row] == 0) continue;
        kinds[row] = 0;
        marks[row] = 1;
      }
      again = logit;  // Taking zeros away leaves no other level with only zeros.
    }
  }
  if (marks.empty()) return;
  if (std::ranges::max(kinds) == 0) refuse_complete_separation(rows);
  const auto pure = std::make_shared<const std::vector<std::uint8_t>>(std::move(marks));
  rows.leave_out([pure, space = rows.space](Rows block, std::uint8_t* out) {
    for (Index i = 0; i < block.count; ++i) out[i] |= (*pure)[space->design.key_row(block[i])];
  });
}

// The rows that the guess hardly moves are fitted to what it does to them. What is left of it then
// lies in their null space, as exactly as the solvers know the rank. A row that this turns the
// wrong way joins them in the next round.
std::optional<Fit> leave_out_separated(GlmRows& rows, const StepSolver& solver, const Link& guess) {
  GlmRows all = rows;
  all.extended = true;
  const LinkSpace& space = *all.space;
  Link direction = space.link_of(projection(all, solver, guess, false));
  Movement moved = all.measure(direction, direction);
  double rounding = 0;
  for (int round = 0; round == 0 || moved.against > rounding; ++round) {
    if (moved.toward <= kLeastMove || round == kMostProjections) return std::nullopt;
    if (GlmRows still = all; leaves_some(still, direction, kLeastMove))
      direction -= space.link_of(projection(still, solver, direction, false));
    moved = all.measure(direction, direction);
    rounding = std::max(kNoMove, kRoundingOfMoves * moved.toward);
  }
  if (moved.toward < kLeastSeparation) return std::nullopt;
  Fit escape = projection(all, solver, direction * Dd(kNoMove / rounding), true);
  direction = space.link_of(escape);
  const Movement confirmed = all.measure(direction, direction);
  if (confirmed.toward <= kLeastEscape || confirmed.against > kNoMove) return std::nullopt;

  if (!leaves_some(all, direction, kLeastEscape)) refuse_complete_separation(rows);
  all.extended = rows.extended;
  rows = std::move(all);
  leave_out_pure_levels(rows);
  if (space.factors != nullptr) space.factors->add_lacking_levels(escape, true);
  return escape;
}

}  // namespace gramfit::detail
