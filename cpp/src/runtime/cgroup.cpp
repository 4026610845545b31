#include "runtime/cgroup.hpp"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <limits>
#include <sstream>
#include <string>

namespace gramfit::detail {
namespace {

namespace fs = std::filesystem;

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

bool lists(const std::string& commas, const std::string& word) {
  return ("," + commas + ",").find("," + word + ",") != std::string::npos;
}

// The path of this process's group within a hierarchy. The v2 hierarchy names no controller.
fs::path own_group(const fs::path& root, const std::string& controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (lists(controllers, controller)) return path;
  }
  return "/";
}

// The folders of this process's group and of its ancestors, in each hierarchy with the controller.
std::vector<fs::path> group_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream stream(line);
    const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
    const auto dash = std::ranges::find(words, "-");
    if (dash - words.begin() < 6 || words.end() - dash < 4) continue;
    const bool unified = dash[1] == "cgroup2";
    if (!unified && !(dash[1] == "cgroup" && lists(dash[3], controller))) continue;
    // A container often has only a part of the hierarchy mounted, which starts at words[3].
    folders.push_back(root / fs::path(words[4]).relative_path());
    for (const fs::path& step :
         own_group(root, unified ? "" : controller).lexically_relative(words[3])) {
      if (step == "." || step == "..") break;
      folders.push_back(folders.back() / step);
    }
  }
  return folders;
}

}  // namespace

double read_number(const fs::path& file, const std::string& key, double otherwise) {
  std::ifstream stream(file);
  for (std::string word; word != key && stream >> word;) {
  }
  double value = 0;
  return stream >> value ? value : otherwise;
}

ControlGroups::ControlGroups(const fs::path& root)
    : cpu_(group_folders(root, "cpu")), memory_(group_folders(root, "memory")) {}

double ControlGroups::processors() const {
  double least = kUnlimited;
  for (const fs::path& folder : cpu_) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      quota = read_number(folder / "cpu.cfs_quota_us", "", 0);
      period = read_number(folder / "cpu.cfs_period_us", "", 0);
    }
    if (quota > 0 && period > 0) least = std::min(least, quota / period);
  }
  return least;
}

double ControlGroups::free_memory() const {
  constexpr double kNoLimitInV1 = 0x1p62;
  double least = kUnlimited;
  for (const fs::path& folder : memory_) {
    const auto consider = [&](const char* limit_file, const char* usage_file,
                              const std::string& prefix) {
      const double limit = read_number(folder / limit_file, "", kUnlimited);
      if (limit >= kNoLimitInV1) return;
      const double cache = read_number(folder / "memory.stat", prefix + "active_file", 0) +
                           read_number(folder / "memory.stat", prefix + "inactive_file", 0) +
                           read_number(folder / "memory.stat", "slab_reclaimable", 0);
      const double used = read_number(folder / usage_file, "", 0) - cache;
      least = std::min(least, limit - std::max(0.0, used));
    };
    consider("memory.max", "memory.current", "");
    consider("memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  }
  return least;
}

}  // namespace gramfit::detail
