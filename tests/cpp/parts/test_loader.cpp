// Fuzzes the loader with files whose checksums are right. GRAMFIT_FUZZ_SECONDS makes it go on.
#include <chrono>
#include <cstdlib>
#include <random>

#include "checks.hpp"
#include "fixtures.hpp"
#include "io/container.hpp"

namespace {

using gramfit::detail::List;
using gramfit::detail::Record;
using gramfit::detail::Value;

void list_nodes(Value& value, std::vector<Value*>& nodes) {
  nodes.push_back(&value);
  if (auto* list = std::get_if<List>(&value.data)) {
    for (Value& item : *list) list_nodes(item, nodes);
  } else if (auto* record = std::get_if<Record>(&value.data)) {
    for (auto& field : *record) list_nodes(field.value, nodes);
  }
}

class Mutator {
 public:
  explicit Mutator(const std::map<std::string, std::string>& files) {
    for (const auto& [name, bytes] : files)
      seeds_.push_back(gramfit::detail::unpack_file(bytes, name, {}));
    for (Value& seed : seeds_) list_nodes(seed, donors_);
  }

  std::string next() {
    const Value& seed = seeds_[below(seeds_.size())];
    const auto& whole = std::get<Record>(seed.data);
    Record fields{whole[2], whole[3]};
    for (std::size_t count = 1 + below(2); count > 0; --count) {
      std::vector<Value*> nodes;
      for (auto& field : fields) list_nodes(field.value, nodes);
      change(*nodes[below(nodes.size())]);
    }
    std::string bytes = gramfit::detail::pack_file(fields, nullptr);
    if (below(4) == 0) bytes[below(bytes.size())] = static_cast<char>(below(256));
    gramfit::detail::seal_file(bytes);
    return bytes;
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  double odd_number() {
    constexpr std::array kNumbers{0.0,        -1.0, 0.5, 1e-310, 1e18, -1e300, double{INFINITY},
                                  double{NAN}};
    return kNumbers[below(kNumbers.size())];
  }
  gramfit::Index near_size(gramfit::Index size) {
    return below(4) == 0
               ? 0
               : std::max<gramfit::Index>(0, size + static_cast<gramfit::Index>(below(3)) - 1);
  }

  void change(Value& value) {
    if (below(4) == 0) {
      value = Value(*donors_[below(donors_.size())]);
      return;
    }
    std::visit([&](auto& data) { change_data(data); }, value.data);
  }

  template <class T>
  void change_data(T& data) {
    if constexpr (std::is_same_v<T, bool>) {
      data = !data;
    } else if constexpr (std::is_same_v<T, std::int64_t>) {
      data = below(2) == 0 ? static_cast<T>(below(9)) - 2 : static_cast<T>(random_() >> below(64));
    } else if constexpr (std::is_same_v<T, double>) {
      data = odd_number();
    } else if constexpr (std::is_same_v<T, gramfit::Matrix>) {
      if (below(2) == 0) data = T(near_size(data.rows()), near_size(data.cols()), 1);
      if (data.size() > 0) data.data()[below(data.size())] = odd_number();
    } else if constexpr (std::is_same_v<T, std::vector<double>>) {
      if (below(2) == 0) data.resize(near_size(std::ssize(data)));
      if (!data.empty()) data[below(data.size())] = odd_number();
    } else if constexpr (requires { data.erase(data.begin()); }) {
      if (data.empty()) return;
      const auto item = data.begin() + below(data.size());
      below(2) == 0 ? data.erase(item) : data.insert(item, *item);
    }
  }

  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::vector<Value> seeds_;
  std::vector<Value*> donors_;
};

// A method may refuse numbers that make no sense, but must not read outside the fit.
template <class... Calls>
int count_refusals(Calls... calls) {
  const auto refuses = [](const auto& call) {
    try {
      call();
    } catch (const std::invalid_argument&) {
      return 1;
    }
    return 0;
  };
  return (refuses(calls) + ...);
}

template <class T>
void use_methods(const T& fit) {
  count_refusals([&] { return fit.feature_names(); });
  if constexpr (std::is_base_of_v<gramfit::Fit, T>) {
    const gramfit::Matrix ones(2, fit.predictor.layout.inputs, 1);
    const gramfit::Data x = gramfit::view(ones);
    const gramfit::Data key = gramfit::view(ones.data(), 2);
    const gramfit::Options options{.inference = {.slopes = std::vector<gramfit::Slopes>(
                                                     fit.absorbed_slopes.size(), {key, key})},
                                   .offset = key};
    count_refusals([&] { return fit.terms(); }, [&] { return fit.baseline(); },
                   [&] { return fit.effect(0, x); },
                   [&] {
                     return fit.predict_with_effects(x, std::vector(fit.absorbed.size(), key),
                                                     options);
                   });
    if constexpr (std::is_base_of_v<gramfit::GaussianFit, T>) {
      count_refusals([&] { return fit.cov(); }, [&] { return fit.pvalues(); },
                     [&] { return fit.intercept_cov(); }, [&] { return fit.effect_std(0, x); },
                     [&] { return fit.predict_interval(x, 0.9, gramfit::Band::curve, options); });
    }
    if constexpr (requires { fit.anova(); }) count_refusals([&] { return fit.anova(); });
    if constexpr (requires { fit.vif(); })
      count_refusals([&] { return fit.vif(); }, [&] { return fit.overall_test(); });
    if constexpr (requires { fit.sample(1, 0); }) count_refusals([&] { return fit.sample(1, 0); });
  } else {
    const gramfit::Matrix ones(fit.coef.rows(), fit.predictor.layout.inputs, 1);
    if constexpr (std::is_same_v<T, gramfit::RollingFits>) {
      count_refusals([&] { return fit.predict(gramfit::view(ones), 2); });
    } else {
      count_refusals([&] {
        return fit.predict(gramfit::view(ones), gramfit::view(ones.data(), ones.rows()));
      });
    }
  }
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_false_file_is_refused_or_harmless) {
  using Clock = std::chrono::steady_clock;
  const char* seconds = std::getenv("GRAMFIT_FUZZ_SECONDS");
  const auto end = Clock::now() + std::chrono::seconds(seconds != nullptr ? std::stoi(seconds) : 0);
  Mutator mutator(saved_fixtures());
  int tried = 0;
  int refused = 0;
  for (; tried < 600 || Clock::now() < end; ++tried) {
    refused += count_refusals([&] {
      const gramfit::LoadedFit fit = gramfit::from_bytes(mutator.next());
      static_cast<void>(fit.predict_row(some_row(fit, 0.5), {.band = gramfit::Band::curve}));
      // A file may rightly claim millions of columns that it ignores, which would only be slow
      // here.
      std::visit(
          [](const auto& each) {
            if (each.predictor.layout.inputs < 1000) use_methods(each);
          },
          fit.fit());
    });
  }
  BOOST_TEST_MESSAGE(refused << " of " << tried << " files were refused");
  BOOST_TEST((refused > tried / 5 && refused < tried * 4 / 5));
}
