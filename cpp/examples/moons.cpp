#include <cstdio>
#include <gramfit/gramfit.hpp>

int main() {
  const gramfit::Moons moons = gramfit::halfmoon(800, {.distance = -4.0, .seed = 0});
  const auto fit = gramfit::ridge(gramfit::view(moons.x), gramfit::view(moons.t), 1.0);
  std::printf("%.17g %.17g %.17g\n", fit.coef(0), fit.coef(1), fit.intercept[0]);
  return fit.report.accurate() ? 0 : 1;
}
