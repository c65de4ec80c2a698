// One life of a sandbox on this machine: a directory with its disk and its record, and perhaps a VM.
#pragma once

#include <memory>

#include "model/node.h"
#include "node/record.h"
#include "node/snapshots.h"

namespace airlock::node {

inline constexpr const char* kDiskFile = "disk";
inline constexpr const char* kRecordFile = "record";

// A VM, its gateway, and the files that must stay while it runs.
struct Guest {
  std::unique_ptr<vmm::Vm> vm;
  Bases::Pin base;
  Scratch::Entry memory;
  std::unique_ptr<Gateway> gateway;
};

// The methods that Node also has mean the same here.
class Instance {
 public:
  // A new life, whose guest runs. Until it is published its directory is `draft`, and dropping it leaves
  // nothing.
  Instance(const Context& context, SandboxRef ref, Record record, Scratch::Entry draft, Guest guest,
           Layers::Pin layer);

  // One that an earlier server left. If its record cannot be read, it can only be destroyed.
  Instance(const Context& context, SandboxRef ref, Result<Record> record, Path directory, Bases& bases,
           Layers& layers);

  SandboxRef ref() const { return ref_; }
  const Result<Record>& record() const { return record_; }
  Path disk() const { return directory_ / kDiskFile; }
  bool has_vm() const { return guest_ != nullptr; }
  bool is_published() const { return draft_ == nullptr; }

  // Makes the life outlive the server, under this name.
  Task<Result<>> publish(Path directory);

  // Takes over the VM of an earlier server, if it is still there. It counts as paused.
  Task<Result<>> adopt();

  // Freezes a guest that has nothing to sync, for the pool.
  Task<Result<>> park();

  // Lets a parked guest go on, once `grant` is in force.
  Task<Result<>> unpark(egress::Grant grant);

  Task<Result<std::unique_ptr<Stream>>> dial();
  Task<Result<std::unique_ptr<Duplex>>> dial_port(uint16_t port);
  Task<Error> wait_for_exit();
  Task<Result<>> set_grant(egress::Grant grant);
  Task<std::vector<egress::Decision>> take_decisions();
  Task<Result<>> wait_for_decisions();
  Task<Result<Duration>> cpu_time();
  Task<Result<>> pause();
  Task<Result<>> resume();
  Task<Result<SnapshotSize>> capture(CaptureRequest request, Snapshots& snapshots);
  Task<Result<>> stop();
  Task<Result<>> destroy();

  // Call whenever DiskGuard::low() has changed.
  Task<Result<>> heed_disk();

 private:
  using Held = std::shared_ptr<Guest>;  // Keeps the VM's object alive across a wait.

  enum class Motion { kRunning, kFrozen, kUnknown };

  Result<Held> guest() const;
  Task<Result<Held>> running_guest();
  Task<> sync(Guest& guest);
  Task<Result<>> freeze(Guest& guest);
  Task<Result<>> settle(Guest& guest);
  Task<Result<snapshot::Contents>> gather(Held guest, const CaptureRequest& request);
  Task<> end_vm();

  const Context& context_;
  SandboxRef ref_;
  Result<Record> record_;
  Scratch::Entry draft_;
  Path directory_;
  Layers::Pin layer_;
  Bases::Pin base_to_adopt_;
  Held guest_;
  std::vector<egress::Decision> last_decisions_;  // Of a VM that has ended by itself.

  // The VM runs unless it is paused, the disk is low, or a capture holds `turn_`.
  Mutex turn_;
  bool paused_ = false;
  Motion motion_ = Motion::kRunning;
  Time frozen_at_;
  bool has_dead_connections_ = false;
};

}  // namespace airlock::node
