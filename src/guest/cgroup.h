// The guest's control groups: one that limits all workloads, and in it one for each process's tree.
#pragma once

#include "base/files.h"

namespace airlock::guest {

// Its limits leave the agent memory and threads, and it competes for the CPU as one.
Result<Path> make_workload_cgroup();

class Cgroup {
 public:
  explicit Cgroup(Path path) : path_{std::move(path)} {}

  // Gives the directory, for a process to be started in.
  Result<Fd> create() const;

  // Reaches groups that the workload made inside this one too. Nothing escapes SIGKILL by forking.
  void signal(int number) const;

  // Has EPOLLPRI when is_populated may have changed, until that is asked again.
  Result<Fd> open_events() const;
  static bool is_populated(const Fd& events);

  // Fails while a process or a group is inside.
  bool remove() const;
  void remove_with_subgroups() const;

 private:
  std::vector<Path> groups() const;

  Path path_;
};

}  // namespace airlock::guest
