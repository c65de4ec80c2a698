#include "cli/client/builds.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "cli/host/host.h"
#include "cli/host/host_commands.h"
#include "cli/host/transient_server.h"

namespace airlock::cli {
namespace {

Result<> prepare_host(const HostOptions& options) {
  const auto host = Host::prepare(options, Host::Purpose::kSetUp, print_progress);
  if (!host && host.error().code == Code::kAlreadyExists) {
    print_progress("Nothing more to do: " + host.error().message);
    return {};
  }
  if (!host) return Failure{host.error()};
  print_progress("Checking that a guest runs (the first time, it has to boot)");
  TRY(const NodeInfo info, (*host)->probe());
  for (const std::string& reason : (*host)->passed_over()) print_progress(reason);
  print_progress(fmt::format("Ready. Isolation: {}, {}", describe(info.isolation), info.vmm_version));
  return {};
}

Task<Result<int>> build_each(ApiClient& api, Words names) {
  for (const std::string& name : names) {
    json::object request;
    request["built_in"] = name;
    CO_TRY(co_await ensure_built(api, std::move(request), "building the template " + name));
    print_progress(fmt::format("The template {} is ready", name));
  }
  co_return 0;
}

}  // namespace

Result<> setup(const HostOptions& options, const std::vector<std::string>& templates) {
  if (templates.empty()) return prepare_host(options);
  std::optional<TransientServer> own_server;
  if (find_server(options.data_dir).running) {
    print_progress("Building through the server that is running, whose own options apply");
  } else {
    TRY(run_forked([&] { return prepare_host(options); }));  // It gives up root.
    TRY(auto started, TransientServer::start(options));
    own_server.emplace(std::move(started));
  }
  TRY(with_api(options.data_dir, [&](ApiClient& api) { return build_each(api, templates); }));
  return {};
}

}  // namespace airlock::cli
