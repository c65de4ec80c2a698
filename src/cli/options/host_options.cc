// The options of the commands that act on this machine, and how the configuration file and the environment
// fill in those that were not typed.
#include "base/text.h"
#include "cli/client/api_client.h"
#include "cli/data_dir.h"
#include "cli/host/host_commands.h"
#include "cli/host/selftest.h"
#include "cli/maintenance/commands.h"
#include "cli/options/settings.h"
#include "cli/options/subcommand.h"
#include "node/pool_size.h"

namespace airlock::cli {
namespace {

struct Options : Arguments {
  bool as_json = false;
  std::string only;
  std::vector<std::string> templates;
  ServeOptions serve;
  maintenance::BackupOptions backup;
  maintenance::RestoreOptions restore;
  std::optional<Path> new_key;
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

void add_rate(CLI::App& app, const std::string& name, uint32_t& rate, uint32_t most, std::string_view what) {
  app.add_option(name, rate, fmt::format("{}; 0 for no limit [{}]", what, rate))
      ->check(CLI::Range(0U, most).description(""))
      ->type_name("N");
}

void add_vmm_and_images(CLI::App& app, HostOptions& host) {
  add_value(app, "--vmm", host.vmm, "auto|firecracker|qemu", "Which VMM to use [auto]")
      ->check(CLI::IsMember({"auto", "firecracker", "qemu"}).description(""));
  add_value(app, "--firecracker", host.firecracker, "DIR", "Where firecracker and jailer are");
  add_value(app, "--kernel", host.kernel, "FILE", "A guest kernel of your own");
  add_value(app, "--mirror", host.mirror, "URL[,SECURITY_URL]", "A Debian mirror, instead of this machine's");
}

void add_master_key(CLI::App& app, HostOptions& host) {
  add_value(app, "--master-key", host.master_key, "FILE", "The key for snapshots [the data directory's]");
}

void add_disk_reserve(CLI::App& app, HostOptions& host) {
  add_rate(app, "--disk-reserve", host.disk_reserve_mib, 1'000'000, "MiB of the host's disk to keep free");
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
  add_master_key(app, host);
  add_disk_reserve(app, host);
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

void add_records(CLI::App& app, ServeOptions& serve) {
  app.add_option("--audit-days", serve.audit_days, "How long the audit log keeps an entry [90]")
      ->check(CLI::Range(1, 3650).description(""))
      ->type_name("N");
  add_value(app, "--log-format", serve.log_format, "text|json", "The form of the log's lines [text]")
      ->check(CLI::IsMember({"text", "json"}).description(""));
  app.add_flag("--log-requests", serve.log_requests, "Log every request, and not only those that fail");
  app.add_flag("-v,--verbose", serve.verbose, "Log in more detail");
}

void add_cluster(CLI::App& app, ClusterOptions& cluster) {
  add_value(app, "--role", cluster.role, "control|node", "Be this part of a cluster, and not a whole server")
      ->check(CLI::IsMember({"control", "node"}).description(""));
  add_value(app, "--cluster-listen", cluster.listen, "HOST:PORT",
            "Where the cluster's other machines connect [0.0.0.0:8081, or :8082 for a node]");
  add_value(app, "--advertise", cluster.advertise, "HOST:PORT", "What they dial, if that is not the same");

  add_value(app, "--database", cluster.database, "URL", "Control: the cluster's PostgreSQL");
  add_value(app, "--api-key-file", cluster.api_key_file, "FILE", "Control: the first API key");
  app.add_option("--lease", cluster.lease_seconds, "Control: give up a node that is silent this long [90]")
      ->check(CLI::Range(6, 3600).description(""))
      ->type_name("SECONDS");

  app.add_option("--control", cluster.controls, "Node: a replica's --cluster-listen port; repeat it for more")
      ->type_name("HOST:PORT")
      ->allow_extra_args(false);
  add_value(app, "--node-name", cluster.node_name, "NAME", "Node: what to call it [the host's name]");
  add_value(app, "--health-listen", cluster.health_listen, "HOST:PORT", "Node: where to answer probes");
  add_value(app, "--bucket", cluster.bucket, "s3://NAME[/PREFIX]", "Node: where the cluster's snapshots are");
  add_value(app, "--s3-endpoint", cluster.s3_endpoint, "URL",
            "Node: the bucket's server, unless that is AWS");
  add_value(app, "--s3-region", cluster.s3_region, "REGION", "Node: the bucket's region [$AWS_REGION]");
  app.add_option("--bucket-cache-mib", cluster.bucket_cache_mib, "Node: disk for copies of snapshots [10240]")
      ->check(CLI::Range(0, 100'000'000).description(""))
      ->type_name("N");
  app.add_flag("--host-cgroups", cluster.uses_host_cgroups,
               "Node: in a container with the host's PIDs and cgroups, let sandboxes outlive it");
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
  add_value(app, "--on-exit", serve.on_exit, "suspend|keep",
            "Whether to suspend or keep running sandboxes [suspend]")
      ->check(CLI::IsMember({"suspend", "keep"}).description(""));
  add_builds(app, serve);
  add_gateways(app, serve.host.egress);
  add_records(app, serve);
  add_cluster(app, serve.cluster);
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

void add_backup(CLI::App& app, Options& options) {
  app.add_flag("--include-keys", options.backup.includes_keys,
               "Put the master key and the first API key in it, so that it opens all by itself");
  add_master_key(app, options.serve.host);
  add_disk_reserve(app, options.serve.host);
}

void add_restore(CLI::App& app, Options& options) {
  maintenance::RestoreOptions& restore = options.restore;
  add_value(app, "--master-key", options.serve.host.master_key, "FILE",
            "The key that the backup was made under, unless that is in it");
  app.add_flag("--no-master-key", restore.without_key,
               "Go on without that key, which snapshots and secrets need");
  app.add_flag("--trust-programs", restore.trusts_programs, "Also restore its VMMs, which root will run");
  app.add_flag("--check", restore.only_checks, "Only read it through, and write nothing");
}

void add_rotation(CLI::App& app, Options& options) {
  add_value(app, "--master-key", options.serve.host.master_key, "FILE",
            "The present key [the data directory's]");
  add_value(app, "--new-key", options.new_key, "FILE",
            "The next one; needed with --master-key [a random one]");
}

const ServeOptions& with_data_dir(Options& options) {
  options.serve.host.data_dir = options.data_dir.value_or(default_data_dir());
  return options.serve;
}

Result<int> as_status(Result<> outcome) {
  TRY(std::move(outcome));
  return 0;
}

// A server that a command starts for itself is private and brief, whatever the one that stays is like.
bool is_only_for_lasting_server(std::string_view option) {
  return option.starts_with("tls") || option == "public-url" || option == "pool" || option == "on-exit";
}

Result<> apply(CLI::App& app, const Setting& setting) {
  CLI::Option* const option = app.get_option_no_throw("--" + setting.option);
  if (option == nullptr || setting.values.empty()) return {};
  // Blocks add up, so that one more for today cannot lift those that stand.
  if (option->count() > 0 && setting.option != "block") return {};
  try {
    option->add_result(setting.values)->run_callback();
    return {};
  } catch (const CLI::ParseError& error) {
    std::string_view problem = error.what();
    if (const std::string name = option->get_name() + ": "; problem.starts_with(name))
      problem.remove_prefix(name.size());
    return fail(Code::kInvalid, "{}: {}", setting.origin, problem);
  }
}

}  // namespace

void add_data_dir(CLI::App& app, Arguments& arguments) {
  add_value(app, "--data-dir", arguments.data_dir, "DIR",
            "The server's directory [$AIRLOCK_DATA_DIR, or /var/lib/airlock]")
      ->check([](const std::string& text) { return text.empty() ? "cannot be empty" : ""; });
}

Result<> configure(CLI::App& app, const std::optional<Path>& chosen_file) {
  Options unused;
  CLI::App server;
  add_serve(server, unused);
  add_data_dir(server, unused);
  const std::vector<OptionOutline> options = outline_options(server);

  // All of the file is checked, whichever command reads it.
  TRY(const ConfigFile file, read_config_file(chosen_file));
  TRY(const std::vector<Setting> from_file, settings_in(file, options));
  for (const Setting& setting : from_file) TRY(apply(server, setting));

  std::vector<Setting> settings = settings_in(variable, options);
  settings.insert(settings.end(), from_file.begin(), from_file.end());
  const CLI::Option* const transient = app.get_option_no_throw("--transient");
  for (const Setting& setting : settings) {
    if (transient != nullptr && transient->count() > 0 && is_only_for_lasting_server(setting.option))
      continue;
    TRY(apply(app, setting));
  }
  return {};
}

std::vector<Subcommand> host_subcommands() {
  return {
      {.name = "serve",
       .summary = "Run the server",
       .is_configured = true,
       .prepare =
           with_options<Options>(add_serve, [](Options& o) { return as_status(serve(with_data_dir(o))); })},
      {.name = "setup",
       .summary = "Prepare the guest kernel and the base template",
       .is_configured = true,
       .prepare = with_options<Options>(
           add_setup, [](Options& o) { return as_status(setup(with_data_dir(o).host, o.templates)); })},
      {.name = "doctor",
       .summary = "Check this machine, and name the fix for what is missing",
       .is_configured = true,
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_host(app, o);
             add_front(app, o.serve.front);
             app.add_flag("--json", o.as_json, "Print JSON, for scripts");
           },
           [](Options& o) { return as_status(doctor(with_data_dir(o).host, o.serve.front, o.as_json)); })},
      {.name = "selftest",
       .summary = "Check, from inside real guests, that they are contained",
       .is_configured = true,
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_vmm_and_images(app, o.serve.host);
             add_value(app, "-k,--only", o.only, "WORD", "Run only the cases with this in their names");
             app.add_flag("--json", o.as_json, "Print JSON, for scripts");
           },
           [](Options& o) {
             return selftest({.host = with_data_dir(o).host, .only = o.only, .as_json = o.as_json});
           })},
      {.name = "backup",
       .summary = "Write the data directory to one archive",
       .operands = "FILE|-",
       .least_operands = 1,
       .most_operands = 1,
       .is_configured = true,
       .prepare = with_options<Options>(add_backup,
                                        [](Options& o) {
                                          return maintenance::back_up(with_data_dir(o).host, o.operands[0],
                                                                      o.backup, AIRLOCK_VERSION);
                                        })},
      {.name = "restore",
       .summary = "Make a data directory from a backup",
       .operands = "FILE|-",
       .least_operands = 1,
       .most_operands = 1,
       .is_configured = true,
       .prepare = with_options<Options>(add_restore,
                                        [](Options& o) {
                                          return as_status(maintenance::restore(with_data_dir(o).host,
                                                                                o.operands[0], o.restore));
                                        })},
      {.name = "rotate-key",
       .summary = "Replace the master key, while the server is stopped",
       .is_configured = true,
       .prepare = with_options<Options>(
           add_rotation,
           [](Options& o) { return as_status(maintenance::rotate_key(with_data_dir(o).host, o.new_key)); })},
  };
}

}  // namespace airlock::cli
