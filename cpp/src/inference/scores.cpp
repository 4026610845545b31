#include "inference/scores.hpp"

#include <deque>
#include <numeric>

#include "algebra/multiply.hpp"
#include "gram/accumulate.hpp"

namespace gramfit::detail {
namespace {

void add_gram(const Eigen::Ref<const MatD>& scores, double* sums, Runtime& runtime) {
  Eigen::Map<MatD> gram(sums, scores.cols(), scores.cols());
  multiply<double>(gram, Update::add, scores.transpose(), scores, runtime, Part::upper);
}

Meat unpacked(const VecD& sums, Index width, Index targets) {
  Meat meat;
  for (Index t = 0; t < targets; ++t)
    mirror_upper(meat.of_target.emplace_back(
        Eigen::Map<const MatD>(sums.data() + t * width * width, width, width)));
  return meat;
}

Pass pass_for(const WhitenedRows& rows, const Design& design, Rows order, Runtime& runtime) {
  const double square = cells(rows.width(), rows.width() * rows.k());
  require_memory(4 * square, "the robust covariances of ", rows.k(), " targets");
  return {design, order, square / 4 + 20 * static_cast<double>(rows.width()), runtime, square};
}

// The scores of the rows that are present, with the targets side by side, and zeros for pauses.
MatD present_scores(const WhitenedRows& whitened, const Series& series, Rows rows, Block& block,
                    WhitenedRows::Scratch& scratch) {
  const auto [q, residuals] = whitened(rows, block, scratch);
  MatD scores(rows.count, q.cols * residuals.cols);
  for (Index t = 0; t < residuals.cols; ++t)
    scores.middleCols(t * q.cols, q.cols) =
        values_of(residuals).col(t).head(rows.count).asDiagonal() *
        values_of(q).topRows(rows.count);
  if (!series.order.empty()) {
    const auto pauses = std::span(series.pauses).subspan(rows.first, rows.count);
    MatD spaced = MatD::Zero(std::reduce(pauses.begin(), pauses.end(), rows.count), scores.cols());
    for (Index i = 0, at = 0; i < rows.count; ++i, ++at)
      spaced.row(at += pauses[i]) = scores.row(i);
    return spaced;
  }
  Index kept = 0;
  for (Index i = 0; i < rows.count; ++i) {
    if (block.root_weights().hi[i] != 0 && kept++ != i) scores.row(kept - 1) = scores.row(i);
  }
  if (kept < rows.count) scores = MatD(scores.topRows(kept));
  return scores;
}

// Clusters of one row need no sums of their own, and get the code −2.
constexpr std::int32_t kAlone = -2;

struct Clustering {
  /// The codes must outlive this object.
  Clustering(const Codes& all, Index width, double given_sign, bool keeps_all)
      : codes(all.of_row.data()), sign(given_sign) {
    const std::vector<std::int32_t>& given = all.of_row;
    std::vector<std::int32_t> sizes = all.sizes;
    std::int32_t shared = 0;
    for (std::int32_t& place : sizes) place = place > 1 || keeps_all ? shared++ : kAlone;
    require_memory(cells(shared, width), "the sums of ", shared, " clusters");
    sums.setZero(shared, width);
    if (shared == std::ssize(sizes)) return;
    renumbered.reserve(given.size());
    for (const std::int32_t code : given) renumbered.push_back(code < 0 ? code : sizes[code]);
    codes = renumbered.data();
  }

  const std::int32_t* codes;
  double sign;
  std::vector<std::int32_t> renumbered;  // Empty unless some are alone.
  RowMajor sums;
};

Codes intersection(Codes a, const Codes& b) {
  const auto [rows, starts] = rows_by_code(a);
  std::vector<std::int32_t> latest(b.count(), -1);
  std::int32_t count = 0;
  for (Index level = 0; level < a.count(); ++level) {
    const std::int32_t first = count;
    for (Index i = starts[level]; i < starts[level + 1]; ++i) {
      std::int32_t& cell = latest[b.of_row[rows[i]]];
      if (cell < first) cell = count++;
      a.of_row[rows[i]] = cell;
    }
  }
  a.drop_unused(count);
  return a;
}

// The sums of each run of lags + 1 steps within these, over √(lags + 1).
// Two steps that are l apart share lags + 1 − l runs. So Bartlett's weights are the Gram matrix of
// these, which costs no more for more lags and cannot be indefinite.
MatD runs_of(const MatD& steps, Index lags) {
  MatD runs(steps.rows() - lags, steps.cols());
  for (Index c = 0; c < runs.cols(); ++c) {
    double sum = steps.col(c).head(lags).sum();
    for (Index i = 0; i < runs.rows(); ++i) {
      runs(i, c) = sum + steps(lags + i, c);
      sum += steps(lags + i, c) - steps(i, c);
    }
  }
  runs /= std::sqrt(static_cast<double>(lags + 1));
  return runs;
}

}  // namespace

Series::Series(const std::optional<Source>& time, const std::optional<Source>& by,
               const Design& design, Index lags, Runtime& runtime) {
  if (!time && !by) return;
  const auto code = [&](const std::optional<Source>& key) {
    return key ? std::optional(Codes(*key, design.weights(), runtime)) : std::nullopt;
  };
  const std::optional<Codes> times = code(time);
  const std::optional<Codes> groups = code(by);
  const std::vector<std::int32_t> first = rows_by_code(times ? *times : groups.value()).first;
  order.assign(first.begin(), first.end());
  if (times && groups) {
    Indices next = rows_by_code(*groups).second;
    for (const std::int32_t row : first) order[next[groups->of_row[row]]++] = row;
  }
  pauses.resize(order.size());
  for (std::size_t i = 1; i < order.size(); ++i) {
    const auto step = [&](const Codes& codes) {
      return codes.of_row[order[i]] - codes.of_row[order[i - 1]];
    };
    if (groups && step(*groups) != 0) {
      pauses[i] = lags;
    } else if (times && step(*times) == 0) {
      refuse("rows ", order[i - 1], " and ", order[i], " have the same time", by ? " and by" : "",
             "; give NeweyWest a by within which no time repeats, such as each row's firm");
    } else if (times) {
      pauses[i] = std::min<Index>(lags, step(*times) - 1);
    }
  }
  if (times && lags >= times->count())
    refuse("lags is ", lags, " for ", times->count(), " distinct times; it must be fewer");
}

Meat structured_meat(const WhitenedRows& rows, const Design& design, const Fit& fit,
                     Runtime& runtime) {
  const Design scored =
      design.with_computed(0, [&](Rows part, std::shared_ptr<void>& kept, const Columns& out) {
        using Space = std::pair<Block, WhitenedRows::Scratch>;
        if (!kept) kept = std::make_shared<Space>();
        auto& [block, scratch] = *static_cast<Space*>(kept.get());
        const Columns residuals = rows.residuals(part, block, scratch);
        values_of(out) =
            values_of(residuals).cwiseProduct(values_of(block.root_weights())).cwiseAbs2();
      });
  const Sums<double> sums = accumulate<double>(scored, scored.all(), runtime);
  const Index m = design.m();
  const MatD functions = rows.functions.cast<double>();
  const VecD from_centre = (sums.mean - map(fit.predictor.centre).cast<Dd>()).cast<double>();
  const VecD at_mean = (VecD(product(functions.topRows(m).transpose(), from_centre, runtime)) +
                        functions.row(m).transpose()) *
                       std::sqrt(sums.weight.hi);
  const MatD slopes = sums.unit.asDiagonal() * functions.topRows(m);
  Meat meat;
  MatD& middle = meat.of_target.emplace_back(product(at_mean, at_mean.transpose(), runtime));
  multiply<double>(middle, Update::add, slopes.transpose(),
                   product(sums.full_xx(), slopes, runtime), runtime, Part::upper);
  mirror_upper(middle);
  meat.noise = std::max(meat.noise, fit.report.derived_error);
  return meat;
}

Meat independent_meat(const WhitenedRows& rows, const Design& design, int power, Runtime& runtime) {
  const Index width = rows.width();
  Pass pass = pass_for(rows, design, design.all(), runtime);
  struct alignas(kCacheLine) Own {
    WhitenedRows::Scratch scratch;
    MatD scores;
    double least = 1;
  };
  std::vector<Own> workers(pass.threads());
  const auto least = [&] { return std::ranges::min_element(workers, {}, &Own::least)->least; };
  pass.gathers({[&] { return Value{least()}; },
                [&](const Value& part) {
                  workers[0].least = std::min(workers[0].least, std::get<double>(part.data));
                }});
  const Index size = width * width * rows.k();  // After these comes the count of unit leverages.
  const VecD sums = pass.sum<double>(size + 1, [&](const Visit& at, double* out) {
    Own& own = workers[at.worker];
    const WhitenedRows::Values values = rows(at.rows, at.block, own.scratch);
    VecD factors = VecD::Ones(at.rows.count);
    if (power > 0) {
      const Eigen::ArrayXd rest = rows.leverages(at.rows, at.block, values, own.scratch).col(1);
      out[size] += static_cast<double>((rest == 0).count());
      own.least = std::min(own.least, (rest == 0).select(1.0, rest).minCoeff());
      factors = (rest == 0).select(0.0, rest.inverse());
      if (power == 1) factors = factors.cwiseSqrt();
    }
    for (Index t = 0; t < rows.k(); ++t) {
      const VecD residuals =
          values_of(values.residuals).col(t).head(at.rows.count).cwiseProduct(factors);
      own.scores = residuals.asDiagonal() * values_of(values.whitened).topRows(at.rows.count);
      add_gram(own.scores, out + t * width * width, runtime);
    }
  });
  Meat meat = unpacked(sums, width, rows.k());
  meat.unit_leverages = static_cast<Index>(sums[size]);
  meat.least_complement = least();
  return meat;
}

Meat serial_meat(const WhitenedRows& rows, const Design& design, const Series& series, Index lags,
                 Runtime& runtime) {
  const Index width = rows.width();
  const Index all = width * rows.k();
  const Rows order =
      series.order.empty() ? design.all() : Rows{0, std::ssize(series.order), series.order.data()};
  Pass pass = pass_for(rows, design, order, runtime);
  struct alignas(kCacheLine) Own {
    WhitenedRows::Scratch scratch;
    MatD recent;  // The scores of the `lags` rows before `next`.
    Index next = -1;
  };
  std::vector<Own> workers(pass.threads());
  // Each stretch starts from the scores of `lags` rows before it, so it is at least as long.
  const Index stretch = round_up(std::max<Index>(lags, 1), design.block_rows());
  const VecD sums = pass.sum<double>(width * all, [&](const Visit& at, double* out) {
    if (at.rows.first % stretch != 0) return;
    Own& own = workers[at.worker];
    const auto scores_from = [&](Index first) {
      runtime.poll();
      return present_scores(rows, series, order.slice(first, design.block_rows()), at.block,
                            own.scratch);
    };
    if (own.next != at.rows.first) {
      own.recent.setZero(lags, all);
      for (Index missing = lags, end = at.rows.first; missing > 0 && end > 0;
           end -= design.block_rows()) {
        const MatD earlier = scores_from(end - design.block_rows());
        const Index taken = std::min<Index>(missing, earlier.rows());
        missing -= taken;
        own.recent.middleRows(missing, taken) = earlier.bottomRows(taken);
      }
    }
    own.next = std::min(order.count, at.rows.first + stretch);
    std::vector<MatD> blocks;
    Index count = 0;
    for (Index first = at.rows.first; first < own.next; first += design.block_rows())
      count += blocks.emplace_back(scores_from(first)).rows();
    const Index ends = count + (own.next == order.count ? lags : 0);
    MatD steps = MatD::Zero(lags + ends, all);
    steps.topRows(lags) = own.recent;
    for (Index next = lags; const MatD& scores : blocks) {
      steps.middleRows(next, scores.rows()) = scores;
      next += scores.rows();
    }
    own.recent = steps.middleRows(count, lags);
    const MatD runs = runs_of(steps, lags);
    for (Index t = 0; t < rows.k(); ++t)
      add_gram(runs.middleCols(t * width, width), out + t * width * width, runtime);
  });
  return unpacked(sums, width, rows.k());
}

Meat clustered_meat(const WhitenedRows& rows, const Design& design,
                    const std::vector<Codes>& clusters, Index lags, Runtime& runtime) {
  const Index width = rows.width();
  const Index k = rows.k();
  std::deque<Codes> crossed;
  std::vector<std::pair<const Codes*, double>> sets;
  for (const Codes& codes : clusters) {
    const std::size_t earlier = sets.size();
    sets.emplace_back(&codes, 1);
    for (std::size_t i = 0; i < earlier; ++i)
      sets.emplace_back(&crossed.emplace_back(intersection(*sets[i].first, codes)),
                        -sets[i].second);
  }
  std::vector<Clustering> ways;
  ways.reserve(sets.size());
  for (const auto& [codes, sign] : sets) ways.emplace_back(*codes, width * k, sign, lags > 0);
  std::vector<MatD> squares(ways.size() * k, MatD::Zero(width, width));
  Runtime alone(1);  // For the sums that are added in order, on whichever thread comes to them.
  const auto add_squares = [&](const RowMajor& sums, const Clustering& way, Runtime& threads) {
    for (Index t = 0; t < k && sums.rows() > 0; ++t) {
      const auto own = sums.middleCols(t * width, width);
      multiply<double>(squares[(&way - ways.data()) * k + t], Update::add, own.transpose(), own,
                       threads);
    }
  };
  RowMajor singles;
  std::vector<std::int32_t> listed;
  Pass pass = Pass::scattering(design, width * k, runtime);
  for (Clustering& way : ways) pass.gathers(summed(way.sums));
  for (MatD& square : squares) pass.gathers(summed(square));
  std::vector<WhitenedRows::Scratch> scratch(pass.threads());
  pass.scatter(
      0,
      [&](const Visit& at, double* /*sums*/, double* out) {
        const Rows part = at.rows;
        const auto [q, residuals] = rows(part, at.block, scratch[at.worker]);
        for (Index t = 0; t < k; ++t)
          kernels().levels.to_rows(q, columns(residuals, t).hi, part.count, out + t * width,
                                   width * k);
      },
      [&](Rows part, const double* scores) {
        for (Clustering& way : ways) {
          const std::int32_t* codes = design.of_keys(way.codes, part, listed);
          add_by_code(codes, part.count, scores, way.sums);
          if (way.renumbered.empty()) continue;
          singles.resize(std::count(codes, codes + part.count, kAlone), width * k);
          for (Index i = 0, next = 0; next < singles.rows(); ++i) {
            if (codes[i] == kAlone)
              std::copy_n(scores + i * width * k, width * k, &singles(next++, 0));
          }
          add_squares(singles, way, alone);
        }
      });
  if (lags > 0) {
    MatD steps = MatD::Zero(ways[0].sums.rows() + 2 * lags, width * k);
    steps.middleRows(lags, ways[0].sums.rows()) = ways[0].sums;
    ways[0].sums = runs_of(steps, lags);
  }
  for (const Clustering& way : ways) add_squares(way.sums, way, runtime);
  Meat meat{{squares.begin(), squares.begin() + k}, {}};
  for (std::size_t w = 1; w < ways.size(); ++w) {
    for (Index t = 0; t < k; ++t) meat.of_target[t] += ways[w].sign * squares[w * k + t];
  }
  // Clustering c on its own is set 2ᶜ − 1.
  for (std::size_t c = 0; c < clusters.size() && clusters.size() > 1; ++c)
    meat.of_way.push_back(squares[((std::size_t{1} << c) - 1) * k]);
  return meat;
}

}  // namespace gramfit::detail
