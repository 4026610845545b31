// Saved fits, and the prediction of one row.
#include <set>
#include <thread>

#include "fixtures.hpp"
#include "problem.hpp"

// Their residuals on the rows that Python fitted must have the sum of squares that it stored.
BOOST_AUTO_TEST_CASE(fits_that_python_saved_predict_their_own_rows) {
  std::set<std::size_t> kinds;
  for (const auto& [name, bytes] : saved_fixtures()) {
    BOOST_TEST_INFO_SCOPE(name);
    const gramfit::LoadedFit fit = gramfit::from_bytes(bytes);
    kinds.insert(fit.fit().index());
    if (name.starts_with("wide") || name == "poisson" || name == "logistic") continue;
    double rss = 0;
    for (int i = 0; i < 120; ++i) {
      std::map<std::string, double> values{
          {"x", std::sin(i * 1.3)}, {"z", std::cos(i * 0.7)}, {"g", i % 4}, {"h", i % 70}};
      values["offset(z)"] = values["z"];
      std::vector<gramfit::Cell> row;
      for (const gramfit::Input& input : fit.inputs()) row.emplace_back(values.at(input.name));
      const double y = values["x"] + i % 4 + std::sin(i % 70 * (i % 70)) + std::sin(i * i) / 2;
      rss += std::pow(y - fit.predict_row(row).value, 2);
    }
    if (name == "rolling") {
      BOOST_TEST(std::isnan(rss));
    } else if (name == "grouped") {
      const Matrix& each = fit.as<gramfit::ManyFits>().rss;
      BOOST_TEST(rss == near(each(0) + each(1) + each(2) + each(3), 1e-9));
    } else {
      BOOST_TEST(rss == near(fit.as<gramfit::Fit>().rss[0], 1e-9));
    }
  }
  BOOST_TEST(kinds.size() == std::variant_size_v<gramfit::AnyFit>);
}

BOOST_AUTO_TEST_CASE(a_file_is_replaced_whole_and_comes_back_to_the_byte) {
  const std::filesystem::path folder = "saved-" + std::to_string(std::random_device()());
  std::filesystem::create_directory(folder);
  const std::string path = (folder / "fit").string();
  for (const auto& [name, bytes] : saved_fixtures()) {
    gramfit::save(gramfit::from_bytes(bytes), path);
    BOOST_CHECK_MESSAGE(bytes_of_file(path) == bytes, name);
  }
  const Problem p(40, 2);
  gramfit::save(gramfit::least_squares(view(p.x), view(p.t)), path);
  const auto own = gramfit::Basis::custom([](const Matrix& x) { return x; }, "own");
  check_refused("Custom", [&] {
    gramfit::save(gramfit::ridge(view(p.x), view(p.t), 1, {.basis = own}), path);
  });
  const gramfit::LoadedFit fit = gramfit::load(path);
  check_coefficients(fit.as<gramfit::Fit>());
  check_refused("LeastSquaresFit", [&] { static_cast<void>(fit.as<gramfit::RidgeFit>()); });
  BOOST_CHECK_THROW(gramfit::save(fit, path + "/below"), std::system_error);
  BOOST_CHECK_THROW(gramfit::load(path + "-absent"), std::system_error);
  BOOST_TEST(std::filesystem::remove_all(folder) == 2U);
}

BOOST_AUTO_TEST_CASE(a_bad_file_says_what_it_is) {
  const std::string whole = saved_fixtures().at("robust");
  const auto changed = [&](std::size_t place) {
    return std::string(whole).replace(place, 1, 1, '\x7F');
  };
  check_refused("truncated", [&] { gramfit::from_bytes(whole.substr(0, whole.size() / 2)); });
  check_refused("damaged", [&] { gramfit::from_bytes(changed(whole.find("coef"))); });
  check_refused("newer", [&] { gramfit::from_bytes(changed(whole.find("version") + 7)); });
  check_refused("not a saved gramfit fit", [&] { gramfit::from_bytes("x,y\n1,2\n"); });
}

// Each of two groups has the values mean ± 1 twice, so the noise has the variance 8/6.
BOOST_AUTO_TEST_CASE(threads_share_a_fit_that_predicts_a_row_with_its_band) {
  using gramfit::Status;
  const std::vector<int> city{0, 0, 0, 0, 1, 1, 1, 1};
  const std::vector<double> price{2, 4, 2, 4, 6, 8, 6, 8};
  gramfit::Data x({{view(city)}}, {"city"});
  x.dictionaries[0] = {{"Oslo", "Rome"}};
  const gramfit::LoadedFit fit = gramfit::from_bytes(gramfit::to_bytes(
      gramfit::least_squares(x, view(price), {.basis = gramfit::Basis::categorical()})));
  gramfit::Prediction curve;
  std::thread other([&] { curve = fit.predict_row({"Oslo"}, {.band = gramfit::Band::curve}); });
  const auto observed =
      fit.predict_row({"Rome"}, {.band = gramfit::Band::observation, .weight = 4});
  other.join();
  BOOST_TEST(curve.value == near(3));
  BOOST_TEST(curve.upper == near(3 + 2.446912 * std::sqrt(1.0 / 3), 1e-6));  // Student's t on 6.
  BOOST_TEST(observed.deviation == near(std::sqrt(2.0 / 3)));
  BOOST_TEST(fit.input("city") == 0);
  BOOST_CHECK(observed.status == Status::ok);
  BOOST_CHECK(fit.predict_row({"Lima"}).status == Status::unseen_level);
  BOOST_CHECK(fit.predict_row({1.0}).status == Status::out_of_range);
  BOOST_CHECK(fit.predict_row({"Oslo"}, {.target = 1}).status == Status::out_of_range);
  BOOST_CHECK(fit.predict_row({"Oslo", 1.0}).status == Status::wrong_size);
}

BOOST_AUTO_TEST_CASE(a_row_too_long_for_the_stack_takes_the_callers_memory) {
  Matrix x(2, 3000);
  x(1, 2999) = 1;
  const std::vector<double> y{1, 5};
  const gramfit::LoadedFit fit =
      gramfit::from_bytes(gramfit::to_bytes(gramfit::ridge(view(x), view(y), 0.5)));
  const std::vector<gramfit::Cell> row(3000, 1);
  std::vector<double> scratch(fit.scratch_size());
  BOOST_CHECK(fit.predict_row(row).status == gramfit::Status::wrong_size);
  BOOST_TEST(fit.predict_row(row, {.scratch = scratch}).value == near(4));
}

BOOST_AUTO_TEST_CASE(a_linear_formulas_offset_is_needed_for_many_rows_too) {
  const gramfit::LoadedFit loaded = gramfit::from_bytes(saved_fixtures().at("ridge"));
  const auto& fit = loaded.as<gramfit::RidgeFit>();
  const std::vector<double> two{2};
  const double expected = fit.intercept[0] + 2 * fit.coef(0) + 2;
  check_refused("offset", [&] { static_cast<void>(fit.predict(view(two))); });
  BOOST_TEST(fit.predict(view(two), {.offset = view(two)})(0) == near(expected));
  BOOST_TEST(loaded.predict_row({2, 2}).value == near(expected));
}
