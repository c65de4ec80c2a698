#include <unistd.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "cli/client/api_client.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "cli/host/doctor_checks.h"
#include "cli/host/front.h"
#include "cli/host/host.h"
#include "cli/host/host_commands.h"
#include "cli/host/server_egress.h"
#include "cli/host/vmm_choice.h"
#include "cli/tls_files.h"
#include "http/client.h"
#include "http/url.h"
#include "launcher/interception.h"
#include "launcher/network.h"
#include "vmm/kvm.h"

namespace airlock::cli {
namespace {

using enum Finding::Verdict;

std::string_view name_of(Finding::Verdict verdict) {
  return verdict == kOk ? "ok" : verdict == kWarning ? "warning" : "error";
}

Finding judge(Isolation level, const std::vector<std::string>& passed_over) {
  std::string found = fmt::format("{}: {}", name_of(level), describe(level));
  for (const std::string& reason : passed_over) found += "; " + reason;
  if (level != Isolation::kQemuEmulated) return {"isolation", kOk, found};
  return {"isolation", kWarning, found, "for untrusted code in production, use a machine on which KVM works"};
}

Finding check_firecracker(const HostOptions& options) {
  const Path vmms = std::filesystem::absolute(options.data_dir) / "vmm";
  const auto programs = find_firecracker(options, vmms);
  // Nothing has shown yet that the data directory is root's own, so nothing in it is run.
  if (programs && programs->firecracker.parent_path().parent_path() == vmms) {
    return {"firecracker", kOk, fmt::format("fetched by setup, at {}", programs->firecracker.native())};
  }
  const auto version = programs ? programs->check(options.allow_unfiltered_vmm) : Failure{programs.error()};
  if (version) return {"firecracker", kOk, fmt::format("{} at {}", *version, programs->firecracker.native())};
  const bool asked_for = options.vmm == "firecracker" || options.firecracker;
  if (!asked_for && options.vmm == "qemu") return {"firecracker", kOk, "not wanted"};
  if (!asked_for && !vmm::check_kvm()) return {"firecracker", kOk, "of no use without KVM"};
  const auto parts = split(version.error().message, ';');
  return {"firecracker", asked_for ? kError : kWarning, std::string{parts.front()},
          std::string{parts.size() > 1 ? trim(parts.back()) : "pass the directory of an official release"}};
}

// In a namespace that is made for the purpose, and gone afterwards.
Finding check_tproxy() {
  if (::geteuid() != 0) return {"tproxy", kWarning, "finding out needs root", "sudo airlock doctor"};
  const auto network = launcher::Network::create();
  return judge_tproxy(network ? launcher::inside(network->space, launcher::divert_to_gateway)
                              : Failure{network.error()});
}

Task<Result<Isolation>> ask_server(Remote remote) {
  SystemClock clock;
  CO_TRY(http::Client client, co_await remote.connect(clock, 60s));
  http::ClientRequest request{.target = "/v1/info", .headers = {{"Authorization", "Bearer " + remote.key}}};
  CO_TRY(const http::Response reply, co_await client.fetch(std::move(request), 64 * kKiB));
  std::error_code error;
  const auto info = boost::json::parse(reply.body, error);
  const auto* const name = info.find_pointer("/isolation", error);
  const auto level =
      name != nullptr && name->is_string() ? parse_isolation(name->get_string()) : std::nullopt;
  if (!level)
    co_return fail(Code::kUnavailable, "the server at {} answered with status {}", remote.url.text(),
                   reply.status);
  co_return *level;
}

// From the server if there is one, and otherwise by running a guest.
Finding check_isolation(const HostOptions& options) {
  if (find_server(options.data_dir).running) {
    const auto remote = find_remote(options.data_dir);
    if (!remote) return {"isolation", kWarning, remote.error().message, "sudo airlock doctor"};
    const auto level = Loop{}.run(ask_server(*remote));
    if (level) return judge(*level, {});
    return {"isolation", kError, level.error().message, "read the server's log, and start it again"};
  }
  if (!image::load(options.data_dir / "images")) {
    return {"isolation", kWarning, "not known before the first set-up", "sudo airlock setup"};
  }
  if (::geteuid() != 0)
    return {"isolation", kWarning, "finding out needs root, or a server", "sudo airlock doctor"};
  const auto host = Host::prepare(options, Host::Purpose::kInspect, print_progress);
  const auto info = host ? (*host)->probe() : Failure{host.error()};
  if (info) return judge(info->isolation, (*host)->passed_over());
  return {"isolation", kError, info.error().message, "mend the above, then: sudo airlock setup"};
}

// What the options leave unsaid is as the last server had it.
std::vector<Finding> check_front(const Path& data_dir, const PublicOptions& options) {
  const Time now = SystemClock{}.now();
  const auto plan = FrontPlan::make(options, now);
  if (!plan) return {{"listener", kError, plan.error().message, "mend that, or the server will not start"}};
  const auto url =
      plan->public_url ? *plan->public_url : http::parse_url(find_server(data_dir).public_url.value_or(""));
  if (!url) return {};
  std::vector<Finding> findings{check_wildcard_dns(*url, look_up)};
  const auto chain = plan->identity ? plan->identity->chain : read_certificates(data_dir / kCertificateFile);
  if (chain && (plan->identity || !plan->secure))
    findings.push_back(check_certificate(chain->front(), *url, now));
  return findings;
}

void print_json(const std::vector<Finding>& findings) {
  boost::json::array items;
  for (const Finding& finding : findings) {
    items.push_back({{"check", finding.check},
                     {"verdict", name_of(finding.verdict)},
                     {"found", to_valid_utf8(finding.found)},
                     {"fix", finding.fix}});
  }
  fmt::print("{}\n", boost::json::serialize(items));
}

void print_table(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    fmt::print("{:8} {:19} {}\n", name_of(finding.verdict), finding.check, printable(finding.found));
    if (!finding.fix.empty()) fmt::print("{:28} fix: {}\n", "", finding.fix);
  }
}

}  // namespace

Result<> doctor(const HostOptions& options, const PublicOptions& front, bool as_json) {
  std::vector<Finding> findings = check_requirements("/", options.data_dir);
  findings.push_back(check_tproxy());
  findings.push_back(check_firecracker(options));
  std::ranges::move(check_guidance("/"), std::back_inserter(findings));
  std::ranges::move(check_front(options.data_dir, front), std::back_inserter(findings));
  findings.push_back(check_isolation(options));
  as_json ? print_json(findings) : print_table(findings);
  const auto errors = std::ranges::count(findings, kError, &Finding::verdict);
  if (errors > 0) return fail(Code::kUnsupported, "{} of the checks failed", errors);
  return {};
}

}  // namespace airlock::cli
