#include "tuning/fold_weights.hpp"

namespace gramfit::detail {

std::vector<Partition> listed_partitions(const Search& search, Index n, Runtime& runtime) {
  std::vector<Partition> partitions = partitions_of(search, n, runtime);
  for (Partition& partition : partitions) {
    if (!partition.folds.empty()) continue;
    for (Index part = 0; part < partition.parts; ++part) {
      partition.folds.push_back({first_indices(partition.parts), {part}});
      std::erase(partition.folds.back().train, part);
    }
  }
  return partitions;
}

VecD fold_weights(const Design& design, const Partition& partition, const Indices& parts) {
  VecD times = VecD::Zero(partition.parts);
  for (const Index part : parts) ++times[part];
  const Index n = design.all().count;
  VecD weights = VecD::Ones(n);
  if (design.weights())
    design.weights()->load(design.all(), 0, nullptr, {weights.data(), nullptr, 0, n, 1});
  partition.for_each_window([&](const std::vector<Rows>& rows) {
    for (Index part = 0; part < partition.parts; ++part) {
      for (Index i = 0; i < rows[part].count; ++i) weights[rows[part][i]] *= times[part];
    }
  });
  return weights;
}

}  // namespace gramfit::detail
