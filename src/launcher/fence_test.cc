// A node in a container, on a host that is itself a corner of this machine.
#include "launcher/fence.h"

#include <sched.h>
#include <sys/mount.h>

#include "base/text.h"
#include "launcher/mounts.h"
#include "launcher/test_node.h"

namespace airlock::launcher {
namespace {

using ::testing::IsEmpty;

std::vector<Path> hierarchies() {
  if (file_exists(Path{kCgroupMount} / "cgroup.procs")) return {kCgroupMount};
  std::vector<Path> found;
  for (const std::string& name : must(list_directory(kCgroupMount))) {
    const Path top = Path{kCgroupMount} / name;
    if (!is_symlink(top) && file_exists(top / "cgroup.procs")) found.push_back(top);
  }
  return found;
}

// On v1, this process's cgroup, so that the test stays within its limits.
Path place_for_a_host(const Path& top) {
  const std::string membership = must(read_file("/proc/self/cgroup"));
  for (const std::string_view line : split(membership, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() != 3 || fields[1].empty()) continue;
    Path own = top / Path{fields[2]}.relative_path();
    if (fields[1].ends_with(top.filename().native()) && file_exists(own)) return own;
  }
  return top;
}

void make_cgroup(const Path& directory) {
  must(make_directory(directory, 0755));
  if (!file_exists(directory / "tasks")) return;
  for (const char* const needed : {"cpuset.cpus", "cpuset.mems"}) {
    if (const auto all = read_file(directory.parent_path() / needed))
      must(write_setting(directory / needed, *all));
  }
}

struct Containers : WatchedNode {
  // Runs `body` as process 1, with cgroups of its own at the top of /sys/fs/cgroup.
  void on_a_host(const std::function<void()>& body) {
    must(Leases{leases_directory(), settings.holder, must(CgroupParents::find())}.take(life.id,
                                                                                       kDefaultResources));
    must(halt(settings.holder));  // That has had v2 hand down its controllers.
    const std::string name = "airlock-test-" + settings.holder.substr(0, 8);
    std::map<Path, Path> corners;
    for (const Path& top : hierarchies()) make_cgroup(corners[top] = place_for_a_host(top) / name);
    in_child([&] {
      must(keep_mounts_private());
      ASSERT_EQ(::unshare(CLONE_NEWPID), 0);
      in_child([&] {
        ASSERT_EQ(::mount("proc", "/proc", "proc", 0, nullptr), 0);
        ASSERT_EQ(::mount("run", kRuntimeDirectory, "tmpfs", 0, nullptr), 0);
        for (const auto& [top, corner] : corners) {
          ASSERT_EQ(::mount(corner.c_str(), top.c_str(), nullptr, MS_BIND, nullptr), 0);
        }
        body();
        must(halt(settings.holder));
        must(CgroupParents::find_at_top()).remove_if_unused();
      });
    });
    for (const auto& [top, corner] : corners) EXPECT_TRUE(destroy_cgroup(corner)) << corner;
  }

  // Afterwards the container's cgroups must be empty, as whatever is in them would be killed.
  static void in_a_container(const std::function<void()>& body) {
    for (const Path& top : hierarchies()) make_cgroup(top / "pod");
    in_child([&] {
      for (const Path& top : hierarchies()) must(write_setting(top / "pod/cgroup.procs", "0"));
      ASSERT_EQ(::unshare(CLONE_NEWCGROUP | CLONE_NEWNET | CLONE_NEWNS), 0);
      body();
    });
    for (const Path& top : hierarchies()) {
      EXPECT_THAT(must(read_file(top / "pod/cgroup.procs")), IsEmpty()) << top;
      EXPECT_TRUE(destroy_cgroup(top / "pod")) << top;
    }
  }
};

TEST_F(Containers, AJailAndTheWatchdogOutliveTheirsAndAreFoundFromTheNext) {
  settings.uses_host_cgroups = true;
  on_a_host([&] {
    in_a_container([&] {
      const auto lease = must(watch_over(settings));
      renew(*lease);
      start_jail(pulse);
      EXPECT_TRUE(pulse.goes_on());
    });
    EXPECT_TRUE(pulse.goes_on());
    in_a_container([&] {
      const auto lease = must(watch_over(settings));
      EXPECT_TRUE(lease->holds());
      EXPECT_EQ(must(leases().release_all_but_kept()).size(), 1U);
    });
    EXPECT_TRUE(pulse.goes_on());
  });
}

TEST_F(Containers, AHostWithOnlyV1StillHasAFreezer) {
  if (must(CgroupParents::find()).unified()) GTEST_SKIP() << "this machine has no v1";
  in_child([&] {
    must(keep_mounts_private());
    ::umount2((Path{kCgroupMount} / "unified").c_str(), MNT_DETACH);
    const auto lease = must(watch_over(settings));
    EXPECT_EQ(fence().home().parent_path(), Path{kRuntimeDirectory} / "cgroup2");
    renew(*lease);
    const Process jail = start_jail(pulse);
    EXPECT_TRUE(pulse.goes_on());
    must(Loop{}.run(lease->forfeit(clock)));
    EXPECT_TRUE(eventually([&] { return jail.has_ended(); }));
    must(halt(settings.holder));
  });
}

}  // namespace
}  // namespace airlock::launcher
