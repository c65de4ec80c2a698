// This machine, made ready to run sandboxes: the steps that `setup`, `serve` and `doctor` share.
//
// The data directory holds
//   api-key, url, public-url, ca.pem, certificate.pem
//                  see data_dir.h
//   trust/         the bundles of roots that `airlock env` made for root
//   master-key     see master_key.h
//   retired-keys, rotation, .restoring/, maintenance-lock
//                  see maintenance/marks.h
//   lock           held by the one Airlock that is using the directory, and by its launcher
//   images/        see image/images.h; root's
//   vmm/           see vmm/installation.h, and in release/ the Firecracker that setup fetched; root's
//   state/         the database and the node's files; the server's, and closed to everybody else
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cli/console.h"
#include "cli/host/host_commands.h"
#include "launcher/client.h"
#include "launcher/watchdog.h"
#include "node/local_node.h"
#include "snapshot/bucket.h"
#include "vmm/driver.h"

namespace airlock::cli {

class Host {
 public:
  using Progress = std::function<void(std::string_view)>;

  enum class Purpose {
    kSetUp,
    kServe,
    kInspect,  // Takes the images as they are.
  };

  // What a node of a cluster has beside. It serves under a lease, and shares its images through the bucket.
  struct NodeRole {
    snapshot::BucketOptions bucket;
    bool uses_host_cgroups = false;

    // New images can take longer to make than a lease lasts. If there are sandboxes, this is called in a
    // child, without privileges, which is killed once the images are ready.
    std::function<void(Host&)> keep_lease_meanwhile;
  };

  // As root, with one thread: makes what is missing, and forks the launcher. Waits for another Airlock that
  // is setting up or cleaning up here; kAlreadyExists if one is serving.
  static Result<std::unique_ptr<Host>> prepare(const HostOptions& options, Purpose purpose,
                                               const Progress& progress, std::optional<NodeRole> role = {});

  // Call it before any thread exists.
  Result<> drop_privileges();

  // For a node, once it has dropped its privileges. Blocks.
  Result<> open_bucket();

  // Tries each permitted isolation level, strongest first, and gives the first on which a guest really runs.
  // The node must be closed, and must not outlive this.
  Task<Result<std::unique_ptr<node::LocalNode>>> open_node(Clock& clock, Workers& workers);

  // Both of the above, on a loop of its own, for a caller that only wants to know the outcome.
  Result<NodeInfo> probe();

  // Why each stronger level was passed over.
  const std::vector<std::string>& passed_over() const { return passed_over_; }

  const std::string& api_key() const { return api_key_; }
  const std::string& master_key() const { return node_.master_key; }
  const egress::Platform& platform() const { return node_.egress->platform; }
  const Path& state_directory() const { return node_.directory; }
  launcher::Launcher& launcher() { return *launcher_; }
  launcher::Lease& lease() { return *lease_; }  // Of a node.

 private:
  Result<> prepare_as_node(const NodeRole& role, const image::Options& wanted, launcher::Settings& programs);
  Result<> fetch_images(const image::Options& wanted);

  Fd lock_;
  snapshot::BucketOptions bucket_;
  std::shared_ptr<launcher::Lease> lease_;
  std::string api_key_;
  node::LocalNode::Settings node_;
  Duration patience_{};
  Path builds_;
  std::vector<vmm::Driver> drivers_;
  std::vector<std::string> passed_over_;
  std::optional<launcher::Launcher> launcher_;
};

// Each sandbox takes a few descriptors, and each of its streams one more.
void allow_many_files();

inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>{seconds});
}

}  // namespace airlock::cli
