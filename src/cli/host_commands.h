// The commands that act on this machine, and not through the API.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"

namespace airlock::cli {

// What `setup`, `serve` and `doctor` share.
struct HostOptions {
  Path data_dir;
  std::string vmm = "auto";           // --vmm auto|firecracker|qemu
  std::optional<Path> firecracker;    // --firecracker DIR
  bool allow_unfiltered_vmm = false;  // --allow-unfiltered-firecracker
  std::optional<Path> kernel;         // --kernel FILE
  std::optional<std::string> mirror;  // --mirror URL
  double watchdog_seconds = 60;       // --watchdog SECONDS
};

struct ServeOptions {
  HostOptions host;
  std::string listen = "127.0.0.1:8080";  // --listen HOST:PORT
  bool allow_emulation = false;           // --allow-emulation
  double memory_overcommit = 2;           // --memory-overcommit RATIO
  double disk_overcommit = 10;            // --disk-overcommit RATIO
  double admission_wait_seconds = 10;     // --admission-wait SECONDS
  bool verbose = false;                   // --verbose
  bool transient = false;                 // --transient (hidden): see TransientServer.
};

// Both fork, so call them before any thread or event loop exists.
Result<> setup(const HostOptions& options);
Result<> serve(const ServeOptions& options);

// Prints its findings, and fails if one of them would keep a sandbox from running.
Result<> doctor(const HostOptions& options, bool as_json);

}  // namespace airlock::cli
