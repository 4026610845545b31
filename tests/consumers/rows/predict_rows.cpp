// predict_rows FIT prints the names of its inputs.
// predict_rows FIT COPY saves the fit again, as if C++ had made it.
// predict_rows FIT ROWS BAND TARGET prints each row's prediction alone, and then with its band.
// ROWS has a cell on each line, after "t" for text, "i" for an integer or "f" for a float.
#include <cstdio>
#include <deque>
#include <fstream>
#include <gramfit/gramfit.hpp>

int main(int count, char** arguments) try {
  const gramfit::LoadedFit fit = gramfit::load(arguments[1]);
  if (count == 3) gramfit::save(fit.fit(), arguments[2]);
  if (count < 5) {
    for (const gramfit::Input& input : fit.inputs()) std::puts(input.name.c_str());
    return 0;
  }
  const gramfit::RowOptions options{.band = static_cast<gramfit::Band>(std::stoi(arguments[3])),
                                    .target = std::stoi(arguments[4])};
  std::ifstream file(arguments[2]);
  std::deque<std::string> texts;
  std::vector<gramfit::Cell> row;
  for (std::string line; std::getline(file, line);) {
    const std::string& text = texts.emplace_back(line.substr(1));
    row.push_back(line[0] == 't'   ? gramfit::Cell(text)
                  : line[0] == 'i' ? gramfit::Cell(std::stoll(text))
                                   : gramfit::Cell(std::stod(text)));
    if (row.size() < fit.inputs().size()) continue;
    const gramfit::Prediction found = fit.predict_row(row, options);
    const double alone = fit.predict_row(row, {.target = options.target}).value;
    std::printf("%.17g %.17g %.17g %.17g\n", alone, found.value, found.lower, found.upper);
    row.clear();
  }
  return 0;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
