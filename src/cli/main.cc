// The command line: which command, with which options.
#include <fcntl.h>

#include <csignal>

#include "base/text.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "cli/host_commands.h"
#include "cli/selftest.h"
#include "cli/subcommand.h"
#include "node/pool_size.h"

namespace airlock::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kFailedAroundCommand = 125;  // For run and exec, whose command may exit with 1 or 2 itself.

struct Options : Arguments {
  bool as_json = false;
  std::string only;
  std::vector<std::string> templates;
  ServeOptions serve;
};

void add_number(CLI::App& app, const char* name, double& target, const char* shape, const char* help,
                bool may_be_zero = false) {
  const auto check = [may_be_zero](const std::string& text) -> std::string {
    const double number = parse_number<double>(text).value_or(-1);
    if (number <= 1e6 && (number > 0 || (may_be_zero && number == 0))) return "";
    return fmt::format("must be a number {} 0, up to a million", may_be_zero ? "from" : "above");
  };
  app.add_option(name, target, help)->type_name(shape)->check(check)->capture_default_str();
}

void add_data_dir(CLI::App& app, Arguments& arguments) {
  add_value(app, "--data-dir", arguments.data_dir, "DIR",
            "The server's directory [$AIRLOCK_DATA_DIR, or /var/lib/airlock]")
      ->check([](const std::string& text) { return text.empty() ? "cannot be empty" : ""; });
}

void add_rate(CLI::App& app, const std::string& name, uint32_t& rate, uint32_t most, std::string_view what) {
  app.add_option(name, rate, fmt::format("{}; 0 for no limit [{}]", what, rate))
      ->check(CLI::Range(0U, most).description(""))
      ->type_name("N");
}

void add_vmm_and_images(CLI::App& app, HostOptions& host) {
  add_value(app, "--vmm", host.vmm, "NAME", "Which VMM to use [auto]")
      ->check(CLI::IsMember({"auto", "firecracker", "qemu"}));
  add_value(app, "--firecracker", host.firecracker, "DIR", "Where firecracker and jailer are");
  add_value(app, "--kernel", host.kernel, "FILE", "A guest kernel of your own");
  add_value(app, "--mirror", host.mirror, "URL[,SECURITY_URL]", "A Debian mirror, instead of this machine's");
}

void add_host(CLI::App& app, Options& options) {
  HostOptions& host = options.serve.host;
  add_vmm_and_images(app, host);
  app.add_flag("--allow-unfiltered-firecracker", host.allow_unfiltered_vmm,
               "Accept a Firecracker that has no seccomp filters");
  add_value(app, "--firecracker-releases", host.firecracker_releases, "URL",
            "Where setup fetches Firecracker from, instead of its makers");
  add_value(app, "--firecracker-sha256", host.firecracker_sha256, "HEX",
            "The checksum of the archive there, if it is not the official one");
  add_rate(app, "--disk-rate", host.rates.disk_mib, kMostRates.disk_mib, "MiB a second for each disk");
  add_rate(app, "--disk-iops", host.rates.disk_operations, kMostRates.disk_operations,
           "Operations a second for each disk");
  add_rate(app, "--network-rate", host.rates.network_mib, kMostRates.network_mib,
           "MiB a second for each link, each way");
  add_number(app, "--watchdog", host.watchdog_seconds, "SECONDS",
             "Kill a VMM that does not answer for this long");
  add_value(app, "--master-key", host.master_key, "FILE", "The key for snapshots [the data directory's]");
  add_rate(app, "--disk-reserve", host.disk_reserve_mib, 1'000'000, "MiB of the host's disk to keep free");
}

void add_gateways(CLI::App& app, EgressOptions& egress) {
  const auto add_list = [&](const char* name, std::vector<std::string>& values, const char* shape,
                            const char* help) {
    app.add_option(name, values, help)->type_name(shape)->allow_extra_args(false);
  };
  add_list("--resolver", egress.resolvers, "ADDRESS[:PORT]",
           "A DNS server for sandboxes' lookups [the host's]");
  add_list("--upstream-ca", egress.upstream_cas, "FILE", "More roots to trust when a gateway dials out");
  add_value(app, "--upstream-proxy", egress.proxy, "URL",
            "An HTTP proxy for all of sandboxes' TCP [$AIRLOCK_UPSTREAM_PROXY]");
  add_list("--no-proxy", egress.no_proxy, "HOST|CIDR", "What to dial without that proxy");
  add_list("--reachable", egress.reachable, "CIDR", "Private or local addresses that a policy may allow");
  add_list("--block", egress.blocked, "CIDR", "Addresses that no policy can allow");
}

void add_front(CLI::App& app, PublicOptions& front) {
  add_value(app, "--public-url", front.url, "URL", "The origin that clients use [the listener's]");
  app.add_flag("--tls", front.tls, "Serve HTTPS, with a certificate from a local CA");
  add_value(app, "--tls-cert", front.certificate, "FILE", "Serve HTTPS, with this certificate and its chain");
  add_value(app, "--tls-key", front.key, "FILE", "Its key, unless that is in the same file");
}

void add_builds(CLI::App& app, ServeOptions& serve) {
  const auto add_count = [&](const char* name, uint32_t& count, uint32_t least, uint32_t most,
                             const char* help) {
    app.add_option(name, count, fmt::format("{} [{}]", help, count))
        ->check(CLI::Range(least, most).description(""))
        ->type_name("N");
  };
  add_count("--builds", serve.builds_at_once, 1, 64, "Template builds that run at once");
  add_number(app, "--build-timeout", serve.build_timeout_seconds, "SECONDS", "How long a build may run");
  add_count("--build-cache-mib", serve.build_cache_mib, 0, 100'000'000,
            "Disk for unused steps, releases and images");
  add_count("--uploads-mib", serve.uploads_mib, 1, 100'000'000,
            "Disk for builds' contexts and image archives");
}

void add_serve(CLI::App& app, Options& options) {
  ServeOptions& serve = options.serve;
  add_value(app, "--listen", serve.listen, "HOST:PORT", "Where to serve [127.0.0.1:8080]");
  add_front(app, serve.front);
  app.add_flag("--allow-emulation", serve.allow_emulation, "Serve beyond loopback even without KVM");
  add_number(app, "--memory-overcommit", serve.memory_overcommit, "RATIO",
             "Memory to promise, over what there is");
  add_number(app, "--disk-overcommit", serve.disk_overcommit, "RATIO", "Disk to promise, over what there is");
  add_number(app, "--admission-wait", serve.admission_wait_seconds, "SECONDS",
             "How long a create waits for room", true);
  app.add_option("--pool", serve.pools, "VMs to keep ready; repeat it for other sizes and templates [2]")
      ->type_name("[TEMPLATE[:VCPUSxMIBxMIB]=]COUNT")
      ->allow_extra_args(false)
      ->check([](const std::string& text) {
        const auto size = node::PoolSize::parse(text);
        return size ? "" : size.error().message;
      });
  add_value(app, "--on-exit", serve.on_exit, "ACTION",
            "Whether to suspend or keep running sandboxes [suspend]")
      ->check(CLI::IsMember({"suspend", "keep"}));
  add_builds(app, serve);
  add_gateways(app, serve.host.egress);
  app.add_flag("-v,--verbose", serve.verbose, "Log in more detail");
  app.add_flag("--transient", serve.transient)->group("");
  add_host(app, options);
}

void add_setup(CLI::App& app, Options& options) {
  app.add_option("--template", options.templates, "Also build a built-in template: code-interpreter-v1")
      ->type_name("NAME")
      ->allow_extra_args(false);
  add_gateways(app, options.serve.host.egress);
  add_host(app, options);
}

const ServeOptions& with_data_dir(Options& options) {
  options.serve.host.data_dir = options.data_dir.value_or(default_data_dir());
  return options.serve;
}

Result<int> as_status(Result<> outcome) {
  TRY(std::move(outcome));
  return 0;
}

std::vector<Subcommand> host_subcommands() {
  return {
      {.name = "serve",
       .summary = "Run the server",
       .prepare =
           with_options<Options>(add_serve, [](Options& o) { return as_status(serve(with_data_dir(o))); })},
      {.name = "setup",
       .summary = "Prepare the guest kernel and the base template",
       .prepare = with_options<Options>(
           add_setup, [](Options& o) { return as_status(setup(with_data_dir(o).host, o.templates)); })},
      {.name = "doctor",
       .summary = "Check this machine, and name the fix for what is missing",
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_host(app, o);
             add_front(app, o.serve.front);
             app.add_flag("--json", o.as_json, "Print JSON, for scripts");
           },
           [](Options& o) { return as_status(doctor(with_data_dir(o).host, o.serve.front, o.as_json)); })},
      {.name = "selftest",
       .summary = "Check, from inside real guests, that they are contained",
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_vmm_and_images(app, o.serve.host);
             add_value(app, "-k", o.only, "WORD", "Run only the cases with this in their names");
             app.add_flag("--json", o.as_json, "Print JSON, for scripts");
           },
           [](Options& o) {
             return selftest({.host = with_data_dir(o).host, .only = o.only, .as_json = o.as_json});
           })},
  };
}

// Whether the word after this option, or after this run of short ones, is its value.
bool takes_next_word(const CLI::App& app, const std::string& word) {
  const auto has_value = [&](const std::string& name) {
    const CLI::Option* const option = app.get_option_no_throw(name);
    return option != nullptr && option->get_items_expected_max() > 0;
  };
  if (word.starts_with("--")) return has_value(word);
  for (size_t i = 1; i < word.size(); ++i) {
    if (has_value({'-', word[i]})) return i + 1 == word.size();
  }
  return false;
}

// Moves the operands out of `words`. CLI11 would take a guest command's options for ours, and "[a,b]" for a
// list.
Words take_operands(const CLI::App& app, Words& words, std::optional<size_t> command_from) {
  Words operands;
  bool options_ended = false;
  bool is_value = false;
  for (std::string& word : std::exchange(words, {})) {
    const bool in_command = command_from && operands.size() > *command_from;
    if (std::exchange(is_value, false)) {
      words.push_back(std::move(word));
    } else if (options_ended || in_command || word.size() < 2 || word[0] != '-') {
      operands.push_back(std::move(word));
    } else if (word == "--") {
      options_ended = true;
    } else if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      words.insert(words.end(),
                   {word.substr(0, word.size() - 1), ""});  // Or the next word would be its value.
    } else {
      is_value = takes_next_word(app, word);
      words.push_back(std::move(word));
    }
  }
  return operands;
}

// Nothing if the command should go on.
std::optional<int> parse(CLI::App& app, const Words& words, int status_of_misuse) {
  try {
    app.parse(Words{words.rbegin(), words.rend()});
    return std::nullopt;
  } catch (const CLI::CallForVersion& version) {
    fmt::print("{}\n", version.what());
    return 0;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    complain(fmt::format("{}; see {} --help", error.what(), app.get_name()));
    return status_of_misuse;
  }
}

class UsageFormatter final : public CLI::Formatter {
 public:
  explicit UsageFormatter(std::string usage) : usage_{std::move(usage)} { column_width(34); }
  std::string make_usage(const CLI::App*, std::string) const override { return "\nUsage: " + usage_ + '\n'; }

 private:
  std::string usage_;
};

int run_subcommand(const Subcommand& subcommand, Words words) {
  const std::string usage{trim(fmt::format("airlock {} [OPTIONS] {}", subcommand.name, subcommand.operands))};
  Arguments arguments;
  CLI::App app{subcommand.summary, fmt::format("airlock {}", subcommand.name)};
  app.formatter(std::make_shared<UsageFormatter>(usage));
  const Action action = subcommand.prepare(app);
  add_data_dir(app, arguments);

  const int status_of_misuse = subcommand.command_from ? kFailedAroundCommand : kBadUsage;
  arguments.operands = take_operands(app, words, subcommand.command_from);
  if (const auto status = parse(app, words, status_of_misuse)) return *status;
  if (arguments.operands.size() < subcommand.least_operands ||
      arguments.operands.size() > subcommand.most_operands) {
    complain("usage: " + usage);
    return status_of_misuse;
  }
  const Result<int> status = action(arguments);
  if (status) return *status;
  if (is_closed_pipe(status.error())) return 128 + SIGPIPE;
  complain(status.error().message);
  return subcommand.command_from ? kFailedAroundCommand : kFailed;
}

int dispatch(Words words) {
  std::vector<Subcommand> subcommands = client_subcommands();
  for (Subcommand& subcommand : host_subcommands()) subcommands.push_back(std::move(subcommand));

  Arguments unused;
  CLI::App app{"Runs untrusted code in microVMs.", "airlock"};
  app.formatter(std::make_shared<UsageFormatter>("airlock COMMAND [OPTIONS]"));
  app.set_version_flag("--version", "airlock " AIRLOCK_VERSION);
  add_data_dir(app, unused);
  for (const Subcommand& subcommand : subcommands) {
    if (!std::string_view{subcommand.name}.contains(' '))
      app.add_subcommand(subcommand.name, subcommand.summary)->group("Commands");
  }

  // Options before the command's name are the command's own.
  Words rest = take_operands(app, words, 0);
  if (!rest.empty() && rest[0] == "help") {
    rest.erase(rest.begin());
    words.emplace_back("--help");
  }
  if (rest.empty()) return parse(app, words.empty() ? Words{"--help"} : words, kBadUsage).value_or(kBadUsage);
  if (rest.size() > 1 && std::ranges::count(subcommands, rest[0] + ' ' + rest[1], &Subcommand::name) > 0) {
    rest[0] += ' ' + rest[1];
    rest.erase(rest.begin() + 1);
  }
  const auto found = std::ranges::find(subcommands, rest[0], &Subcommand::name);
  if (found == subcommands.end()) {
    complain(fmt::format("\"{}\" is not a command; see airlock --help", rest[0]));
    return kBadUsage;
  }
  words.insert(words.end(), rest.begin() + 1, rest.end());
  return run_subcommand(*found, std::move(words));
}

// Otherwise a socket could get the number of a standard stream that was closed, and then its output.
void fill_standard_descriptors() {
  Fd filler;
  do {
    filler.release();
    filler.reset(::open("/dev/null", O_RDWR));
  } while (filler && filler.get() <= STDERR_FILENO);
}

}  // namespace
}  // namespace airlock::cli

int main(int argc, char** argv) {
  airlock::cli::fill_standard_descriptors();
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return airlock::cli::dispatch({argv + std::min(argc, 1), argv + argc});
  } catch (const std::exception& fault) {
    airlock::cli::complain(fault.what());
    return airlock::cli::kFailedAroundCommand;
  }
}
