// The search for λ, on curves whose minima are known.
#include "samples.hpp"
#include "tuning/search.hpp"

namespace {

// 1 less a bump of the given depth and width in log λ.
double dip(double lam, double at, double depth, double width) {
  return 1 - depth / (1 + std::pow(std::log(lam / at) / width, 4));
}

Choice search_curves(const std::vector<std::function<double(double)>>& curves, VecD weights = {}) {
  const auto errors = [&](const std::vector<double>& lams) {
    MatD values(lams.size(), curves.size());
    for (Index i = 0; i < values.size(); ++i)
      values(i) = curves[i / values.rows()](lams[i % values.rows()]);
    return values;
  };
  return search_all({errors, std::move(weights)}, {1, 1, -200});
}

}  // namespace

BOOST_AUTO_TEST_CASE(the_search_finds_the_deeper_minimum_though_the_grid_favours_the_other) {
  const auto curve = [](double lam) {
    return dip(lam, std::exp(-6), 0.5, 1) + dip(lam, std::exp(4.1), 0.52, 0.5);
  };
  const Choice choice = search_curves({curve});
  BOOST_TEST(choice.errors(choice.best[0]) == near(curve(std::exp(4.1)), 1e-4));
  BOOST_TEST(std::ranges::is_sorted(choice.lams));
}

BOOST_AUTO_TEST_CASE(the_search_follows_a_tail_until_it_meets_its_limit) {
  const Choice choice = search_curves({[](double lam) { return 1 + std::min(1e9, lam * 1e20); },
                                       [](double lam) { return 1 + std::min(1e9, 1e30 / lam); }});
  BOOST_TEST(choice.errors(choice.best[0], 0) < 1.001);
  BOOST_TEST(choice.errors(choice.best[1], 1) < 1.001);
}

BOOST_AUTO_TEST_CASE(a_shared_lam_minimises_the_weighted_sum_and_ties_take_the_larger) {
  const auto at = [](double centre) {
    return [centre](double lam) { return dip(lam, centre, 0.5, 1); };
  };
  const Choice shared = search_curves({at(0.01), at(100)}, Eigen::Vector2d(1, 2));
  BOOST_TEST(shared.best[0] == shared.best[1]);
  BOOST_TEST(shared.errors(shared.best[0], 1) == near(0.5, 1e-4));
  const Choice tied = choose_among(
      {[](const std::vector<double>& lams) { return MatD::Ones(std::ssize(lams), 1); }, {}},
      {1, 5, 2});
  BOOST_TEST(tied.best[0] == 1);
}
