#include "inference/embedding.hpp"

#include "algebra/multiply.hpp"

namespace gramfit::detail {

MatDd Embedding::lifted(const MatDd& functions, const std::vector<double>& from, bool for_scores,
                        Runtime& runtime) const {
  const Index m = std::ssize(own);
  const Index plain = m - (for_scores ? instrumented.cols() : 0);
  const Index last = whole.count();
  MatDd result = MatDd::Zero(last + 1, functions.cols());
  if (plain < m) result = product(instrumented, functions.middleRows(plain, m - plain), runtime);
  result.row(last) += functions.row(m);
  for (Index j = 0; j < m; ++j) {
    if (j < plain) result.row(own[j]) += functions.row(j);
    result.row(last) += functions.row(j) * Dd::sum(j < plain ? centre[own[j]] : 0.0, -from[j]);
  }
  return result;
}

}  // namespace gramfit::detail
