// The commands that act on this machine, and not through the API.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "model/rates.h"

namespace airlock::cli {

// As they were typed. See server_egress.h.
struct EgressOptions {
  std::vector<std::string> resolvers;
  std::vector<std::string> upstream_cas;
  std::optional<std::string> proxy;
  std::vector<std::string> no_proxy;
  std::vector<std::string> reachable;
  std::vector<std::string> blocked;
};

// What `setup`, `serve` and `doctor` share.
struct HostOptions {
  Path data_dir;
  std::string vmm = "auto";  // Or "firecracker", or "qemu".
  std::optional<Path> firecracker;
  std::optional<std::string> firecracker_releases;
  std::optional<std::string> firecracker_sha256;
  bool allow_unfiltered_vmm = false;
  std::optional<Path> kernel;
  std::optional<std::string> mirror;
  double watchdog_seconds = 60;
  RateLimits rates;
  std::optional<Path> master_key;
  uint32_t disk_reserve_mib = 1024;
  EgressOptions egress;  // Not for `doctor`; and for `setup`, only if it builds a template.
};

// What `serve` and `doctor` share. See front.h.
struct PublicOptions {
  std::optional<std::string> url;
  bool tls = false;
  std::optional<Path> certificate;
  std::optional<Path> key;
};

// As they were typed. docs/cluster.md says which role takes which.
struct ClusterOptions {
  std::optional<std::string> role;  // "control" or "node".
  std::optional<std::string> listen;
  std::optional<std::string> advertise;

  std::optional<std::string> database;
  std::optional<Path> api_key_file;
  uint32_t lease_seconds = 90;

  std::vector<std::string> controls;
  std::optional<std::string> node_name;
  std::optional<std::string> health_listen;
  std::optional<std::string> bucket;
  std::optional<std::string> s3_endpoint;
  std::optional<std::string> s3_region;
  uint32_t bucket_cache_mib = 10240;
  bool uses_host_cgroups = false;
};

struct ServeOptions {
  ClusterOptions cluster;
  HostOptions host;
  PublicOptions front;
  std::string listen = "127.0.0.1:8080";
  bool allow_emulation = false;
  double memory_overcommit = 2;
  double disk_overcommit = 10;
  double admission_wait_seconds = 10;
  uint32_t builds_at_once = 2;
  double build_timeout_seconds = 3600;
  uint32_t build_cache_mib = 20480;
  uint32_t uploads_mib = 20480;
  std::vector<std::string> pools;   // See node::PoolSize.
  std::string on_exit = "suspend";  // Or "keep".
  uint32_t audit_days = 90;
  std::string log_format = "text";  // Or "json".
  bool log_requests = false;
  bool verbose = false;
  bool transient = false;  // See TransientServer.
};

// Both fork, so call them before any thread or event loop exists.
Result<> setup(const HostOptions& options, const std::vector<std::string>& templates);
Result<> serve(const ServeOptions& options);

// Prints its findings, and fails if one of them would keep a sandbox from running.
Result<> doctor(const HostOptions& options, const PublicOptions& front, bool as_json);

}  // namespace airlock::cli
