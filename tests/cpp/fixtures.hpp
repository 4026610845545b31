// The fits that Python saved on x86-64; see tests/python/stored_fits.py.
#pragma once

#include <filesystem>
#include <fstream>
#include <gramfit/saved.hpp>
#include <map>
#include <sstream>

inline std::string bytes_of_file(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

/// The bytes of each, by its name.
inline std::map<std::string, std::string> saved_fixtures() {
  std::map<std::string, std::string> all;
  for (const auto& file : std::filesystem::directory_iterator(GRAMFIT_FIXTURES "/v3")) {
    if (file.path().extension() == ".gramfit")
      all[file.path().stem().string()] = bytes_of_file(file.path());
  }
  return all;
}

/// A row with one of each input's levels, and otherwise this number.
inline std::vector<gramfit::Cell> some_row(const gramfit::LoadedFit& fit, double number) {
  std::vector<gramfit::Cell> row;
  for (const gramfit::Input& input : fit.inputs()) {
    row.push_back(input.levels.empty()
                      ? number
                      : std::visit([](const auto& level) { return gramfit::Cell(level); },
                                   input.levels.back()));
  }
  return row;
}
