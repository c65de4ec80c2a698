// A node without VMs behind a real port, for the tests of both ends of the link.
#pragma once

#include <csignal>

#include "base/loop.h"
#include "base/test_support.h"
#include "control/test_node.h"
#include "link/service.h"

namespace airlock::link {

inline const Trust& test_trust() {
  static const Trust kTrust = must(Trust::derive(std::string(32, 'k')));
  return kTrust;
}

// Runs the loop until something that is bound to happen has.
inline void eventually(Loop& loop, const std::function<bool()>& has_happened) {
  SystemClock clock;
  for (const Time deadline = clock.now() + 60s; !has_happened(); loop.run(clock.sleep(1ms))) {
    if (clock.now() > deadline) throw std::runtime_error{"it never happened"};
  }
}

// For what must not happen: gives it ample time to.
inline void linger(Loop& loop) {
  SystemClock clock;
  loop.run(clock.sleep(300ms));
}

class ServedNode {
 public:
  ServedNode(Loop& loop, std::string name) : id{std::move(name)}, loop_{loop} {
    std::signal(SIGPIPE, SIG_IGN);
    start();
  }
  ServedNode(const ServedNode&) = delete;
  ServedNode& operator=(const ServedNode&) = delete;
  ~ServedNode() {
    fake.open_gates();
    stop();
  }

  // As a new server does, on the same port and with the same lives.
  void start(Node* instead = nullptr) {
    http::Listener listener = must(http::listen(address.text()));
    address = listener.address;
    performer.emplace(instead != nullptr ? *instead : fake, 4096, kMostResources.disk_mib);
    service.emplace(loop_.executor(), clock_, test_trust(), std::move(listener.socket), id, *performer,
                    [this] { return has_lease; });
  }

  void stop() {
    if (service) loop_.run(service->stop());
    service.reset();
  }

  std::string id;
  http::Endpoint address{"127.0.0.1", 0};
  bool has_lease = true;
  control::FakeNode fake;
  std::optional<Performer> performer;
  std::optional<Service> service;

 private:
  Loop& loop_;
  SystemClock clock_;
};

inline SandboxLaunch new_launch(Origin origin = FromTemplate{}, SandboxRef sandbox = {SandboxId::random()}) {
  return {.sandbox = sandbox,
          .tenant = default_tenant(),
          .resources = kDefaultResources,
          .origin = std::move(origin)};
}

}  // namespace airlock::link
