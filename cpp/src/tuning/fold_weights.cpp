#include "tuning/fold_weights.hpp"

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// The design's weights, each times how often its row's part is listed.
VecD fold_weights(const Design& design, const Partition& partition, const Indices& parts) {
  VecD times = VecD::Zero(partition.parts);
  for (const Index part : parts) ++times[part];
  const Index n = design.all().count;
  VecD weights = VecD::Ones(n);
  if (design.weights())
    design.weights()->load(design.all(), 0, nullptr, {weights.data(), nullptr, 0, n, 1});
  Runtime alone(1);
  const auto scale = [&](const std::vector<Rows>& rows) {
    for (Index part = 0; part < partition.parts; ++part) {
      for (Index i = 0; i < rows[part].count; ++i) weights[rows[part][i]] *= times[part];
    }
  };
  partition.for_each_window(design, alone, scale, {});
  return weights;
}

}  // namespace

void for_each_fold(const Design& design, const std::vector<Partition>& partitions,
                   const std::function<void(VecD, VecD)>& visit) {
  bool scored = false;
  for (const Partition& partition : partitions) {
    const bool each_part = partition.folds.empty();
    for (Index f = 0; f < (each_part ? partition.parts : std::ssize(partition.folds)); ++f) {
      Partition::Fold fold =
          each_part ? Partition::Fold{first_indices(partition.parts), {f}} : partition.folds[f];
      if (each_part) std::erase(fold.train, f);
      VecD test = fold_weights(design, partition, fold.test);
      if (test.isZero(0)) continue;
      VecD train = fold_weights(design, partition, fold.train);
      if (train.isZero(0))
        refuse("a split of cv has no training row of positive weight; give each one some");
      visit(std::move(train), std::move(test));
      scored = true;
    }
  }
  if (!scored) refuse("cv has no test row of positive weight; give it some");
}

}  // namespace gramfit::detail
