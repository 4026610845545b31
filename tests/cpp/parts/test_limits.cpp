// Containers' limits, read from a file system that the test lays out.
#include <fstream>
#include <random>
#include <string>

#include "checks.hpp"
#include "runtime/cgroup.hpp"
#include "runtime/platform.hpp"
#include "runtime/runtime.hpp"

using namespace gramfit::detail;

struct FileSystem {
  ~FileSystem() {
    std::error_code ignored;
    std::filesystem::remove_all(root, ignored);
  }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }

  std::filesystem::path root = std::filesystem::temp_directory_path() /
                               ("gramfit-" + std::to_string(std::random_device()()));
};

BOOST_FIXTURE_TEST_CASE(the_tightest_enclosing_group_binds_under_cgroup_v2, FileSystem) {
  write("proc/self/cgroup", "0::/pod/app/worker");
  write("proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  write("sys/fs/cgroup/pod/cpu.max", "150000 100000");
  write("sys/fs/cgroup/pod/app/cpu.max", "400000 100000");
  write("sys/fs/cgroup/pod/app/worker/cpu.max", "max 100000");
  write("sys/fs/cgroup/other/cpu.max", "1000 100000");
  write("sys/fs/cgroup/pod/app/memory.max", "1000");
  write("sys/fs/cgroup/pod/app/memory.current", "700");
  write("sys/fs/cgroup/pod/app/memory.stat",
        "anon 300\ninactive_file 200\nactive_file 100\nslab_reclaimable 60\nslab_unreclaimable 40");
  write("sys/fs/cgroup/pod/app/worker/memory.max", "max");
  BOOST_TEST(ControlGroups(root).processors() == 1.5);
  BOOST_TEST(ControlGroups(root).free_memory() == 660);
}

BOOST_FIXTURE_TEST_CASE(a_container_sees_only_its_part_of_cgroup_v1, FileSystem) {
  write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/a/job\n3:memory:/docker/a\n0::/");
  write("proc/self/mountinfo",
        "31 22 0:27 / /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "32 22 0:28 /docker/a /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
        "33 22 0:29 /docker/a /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "150000");
  write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "50000");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000");
  write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500");
  BOOST_TEST(ControlGroups(root).processors() == 3);
  BOOST_TEST(ControlGroups(root).free_memory() == 2500);
}

BOOST_FIXTURE_TEST_CASE(there_is_no_limit_without_control_groups, FileSystem) {
  BOOST_TEST(std::isinf(ControlGroups(root).processors()));
  BOOST_TEST(std::isinf(ControlGroups(root).free_memory()));
}

BOOST_AUTO_TEST_CASE(fewer_threads_run_where_their_working_space_would_not_fit) {
  Runtime runtime(16);
  BOOST_TEST(runtime.threads_for(100, 1e12, 1000) == 16);
  BOOST_TEST(runtime.threads_for(100, 1e12, available_memory() / 8 / 8) == 4);
  BOOST_TEST(runtime.threads_for(100, 1e12, available_memory() / 8) == 1);
}
