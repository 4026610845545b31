// Rows that come from a reader of the caller's.
#include <cmath>

#include "problem.hpp"

namespace {

// Row i is in group i % 4, and its x is −1 or 1. Every other scan runs backwards.
class Made : public gramfit::RowSource {
 public:
  static constexpr gramfit::Index kBatch = 8000;

  Reader scan() override {
    return [this, backwards = scans++ % 2 == 1,
            done = gramfit::Index{0}]() mutable -> std::optional<gramfit::Batch> {
      if (done == batches) return std::nullopt;
      const gramfit::Index first = kBatch * (backwards ? batches - 1 - done : done);
      ++done;
      const auto values = std::make_shared<std::vector<double>>();
      for (gramfit::Index i = first; i < first + kBatch; ++i) {
        const auto group = static_cast<double>(i % 4);
        const double x = i / 4 % 2 == 0 ? -1 : 1;
        values->insert(values->end(), {x, 2 * x + group + drift * scans, group});
      }
      const auto column = [&](int j) { return gramfit::view(&(*values)[j], kBatch, 1, 3, 1); };
      gramfit::Batch batch{.x = column(0), .y = column(1), .owner = values};
      if (absorbs) batch.absorb = {column(2)};
      return batch;
    };
  }

  gramfit::Index batches = 20;
  int scans = 0;
  bool absorbs = false;
  double drift = 0;
};

}  // namespace

BOOST_AUTO_TEST_CASE(a_source_is_scanned_once_where_the_sums_are_enough) {
  Made rows;
  const gramfit::LeastSquaresFit fit = gramfit::least_squares(rows);
  BOOST_TEST(rows.scans == 1);
  BOOST_TEST(fit.coef(0) == near(2, 1e-12));
  BOOST_TEST(fit.intercept[0] == near(1.5, 1e-12));
  BOOST_TEST(fit.rss[0] == near(1.25 * 160000, 1e-10));
}

BOOST_AUTO_TEST_CASE(later_scans_may_have_another_order_but_no_other_rows) {
  Made rows;
  rows.absorbs = true;
  const gramfit::RidgeFit fit = gramfit::ridge(rows, 160000, {.threads = 2});
  BOOST_TEST(fit.coef(0) == near(1, 1e-11));
  BOOST_TEST(fit.absorbed[0].effects(3) == near(1.5, 1e-11));
  rows.batches = 1;
  rows.drift = 1;
  BOOST_CHECK_THROW(static_cast<void>(gramfit::ridge(rows)), std::invalid_argument);
  rows.batches = 0;
  BOOST_CHECK_THROW(static_cast<void>(gramfit::ridge(rows)), std::invalid_argument);
}
