// Stands in for the C library's malloc and pthread_create, to count the one and fail the other.
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>

#include "fixtures.hpp"
#include "problem.hpp"

namespace {
std::atomic<int> allocations = 0;
std::atomic<int> threads_left = 0;
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(std::size_t size);

void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                   void* argument) noexcept {
  if (threads_left-- <= 0) return EAGAIN;
  return reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"))(
      thread, attributes, start, argument);
}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)

BOOST_AUTO_TEST_CASE(a_control_loop_never_allocates) {
  for (const Index m : {6, 40}) {
    const Problem p(400, m);
    std::vector<double> coef(m);
    double intercept = 0;
    const int at_start = allocations;
    gramfit::Moments moments(m, 1,
                             m == 6 ? gramfit::Precision::standard : gramfit::Precision::extended);
    const int prepared = allocations;
    gramfit::Status status = gramfit::Status::unprepared;
    for (Index i = 0; i < 400; ++i) {
      if (i % 2 == 0) moments.decay(0.999);
      moments.add_row({p.x.data() + i * m, coef.size()}, {p.t.data() + i, 1}, 2.0);
      status = moments.solve(0, coef, {&intercept, 1});
    }
    const int at_end = allocations;
    BOOST_CHECK(prepared > at_start);
    BOOST_CHECK(at_end == prepared);
    BOOST_CHECK(status == gramfit::Status::ok);
    BOOST_TEST(coef[5] == near(6));
  }
}

BOOST_AUTO_TEST_CASE(predicting_one_row_never_allocates) {
  for (const auto& [name, bytes] : saved_fixtures()) {
    const gramfit::LoadedFit fit = gramfit::from_bytes(bytes);
    const std::vector<gramfit::Cell> row = some_row(fit, 0.5);
    const int before = allocations;
    const gramfit::Prediction found = fit.predict_row(row, {.band = gramfit::Band::curve});
    const int after = allocations;
    BOOST_CHECK_MESSAGE(after == before && std::isnan(found.value) == (name == "rolling"), name);
  }
}

BOOST_AUTO_TEST_CASE(a_thread_that_cannot_start_is_done_without) {
  const Problem p(100'000, 10);
  for (const int allowed : {0, 1}) {
    threads_left = allowed;
    const auto fit = gramfit::ridge(view(p.x), view(p.t), 0.0, {.threads = 4});
    BOOST_CHECK(fit.report.threads == 1 + allowed);
    check_coefficients(fit);
  }
}
