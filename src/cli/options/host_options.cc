// The options of `serve`, and of the commands that prepare and check this machine for it.
#include "base/text.h"
#include "cli/host/host_commands.h"
#include "cli/host/selftest.h"
#include "cli/options/subcommand.h"
#include "node/pool_size.h"

namespace airlock::cli {
namespace {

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

// Each use of the option adds one value.
CLI::Option* add_list(CLI::App& app, const char* name, Words& values, const char* shape, const char* help) {
  return app.add_option(name, values, help)->type_name(shape)->allow_extra_args(false);
}

void add_rate(CLI::App& app, const char* name, uint32_t& rate, uint32_t most, const std::string& what) {
  add_count(app, name, rate, 0, most, what + "; 0 for no limit");
}

void add_vmm_and_images(CLI::App& app, HostOptions& host) {
  add_value(app, "--vmm", host.vmm, "auto|firecracker|qemu", "Which VMM to use [auto]")
      ->check(CLI::IsMember({"auto", "firecracker", "qemu"}).description(""));
  add_value(app, "--firecracker", host.firecracker, "DIR", "Where firecracker and jailer are");
  add_value(app, "--kernel", host.kernel, "FILE", "A guest kernel of your own");
  add_value(app, "--mirror", host.mirror, "URL[,SECURITY_URL]", "A Debian mirror, instead of this machine's");
}

void add_host(CLI::App& app, HostOptions& host) {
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
  add_master_key(app, host.master_key);
  add_disk_reserve(app, host);
}

void add_gateways(CLI::App& app, EgressOptions& egress) {
  add_list(app, "--resolver", egress.resolvers, "ADDRESS[:PORT]",
           "A DNS server for sandboxes' lookups [the host's]");
  add_list(app, "--upstream-ca", egress.upstream_cas, "FILE", "More roots to trust when a gateway dials out");
  add_value(app, "--upstream-proxy", egress.proxy, "URL",
            "An HTTP proxy for all of sandboxes' TCP [$AIRLOCK_UPSTREAM_PROXY]");
  add_list(app, "--no-proxy", egress.no_proxy, "HOST|CIDR", "What to dial without that proxy");
  add_list(app, "--reachable", egress.reachable, "CIDR",
           "Private or local addresses that a policy may allow");
  add_list(app, "--block", egress.blocked, "CIDR", "Addresses that no policy can allow");
}

void add_front(CLI::App& app, PublicOptions& front) {
  add_value(app, "--public-url", front.url, "URL", "The origin that clients use [the listener's]");
  app.add_flag("--tls", front.tls, "Serve HTTPS, with a certificate from a local CA");
  add_value(app, "--tls-cert", front.certificate, "FILE", "Serve HTTPS, with this certificate and its chain");
  add_value(app, "--tls-key", front.key, "FILE", "Its key, unless that is in the same file");
}

void add_builds(CLI::App& app, ServeOptions& serve) {
  add_count(app, "--builds", serve.builds_at_once, 1, 64, "Template builds that run at once");
  add_number(app, "--build-timeout", serve.build_timeout_seconds, "SECONDS", "How long a build may run");
  add_count(app, "--build-cache-mib", serve.build_cache_mib, 0, 100'000'000,
            "Disk for unused steps, releases and images");
  add_count(app, "--uploads-mib", serve.uploads_mib, 1, 100'000'000,
            "Disk for builds' contexts and image archives");
}

void add_records(CLI::App& app, ServeOptions& serve) {
  add_count(app, "--audit-days", serve.audit_days, 1, 3650, "How long the audit log keeps an entry");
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
  add_count(app, "--lease", cluster.lease_seconds, 6, 3600,
            "Control: give up a node that is silent this long", "SECONDS");

  add_list(app, "--control", cluster.controls, "HOST:PORT",
           "Node: a replica's --cluster-listen port; repeat it for more");
  add_value(app, "--node-name", cluster.node_name, "NAME", "Node: what to call it [the host's name]");
  add_value(app, "--health-listen", cluster.health_listen, "HOST:PORT", "Node: where to answer probes");
  add_value(app, "--bucket", cluster.bucket, "s3://NAME[/PREFIX]", "Node: where the cluster's snapshots are");
  add_value(app, "--s3-endpoint", cluster.s3_endpoint, "URL",
            "Node: the bucket's server, unless that is AWS");
  add_value(app, "--s3-region", cluster.s3_region, "REGION", "Node: the bucket's region [$AWS_REGION]");
  add_count(app, "--bucket-cache-mib", cluster.bucket_cache_mib, 0, 100'000'000,
            "Node: disk for copies of snapshots");
  app.add_flag("--host-cgroups", cluster.uses_host_cgroups,
               "Node: in a container with the host's PIDs and cgroups, let sandboxes outlive it");
}

void add_setup(CLI::App& app, Options& options) {
  add_list(app, "--template", options.templates, "NAME",
           "Also build a built-in template: code-interpreter-v1");
  add_gateways(app, options.serve.host.egress);
  add_host(app, options.serve.host);
}

const ServeOptions& with_data_dir(Options& options) {
  options.serve.host.data_dir = data_dir_of(options);
  return options.serve;
}

}  // namespace

void add_serve_options(CLI::App& app, ServeOptions& serve) {
  add_value(app, "--listen", serve.listen, "HOST:PORT", "Where to serve [127.0.0.1:8080]");
  add_front(app, serve.front);
  app.add_flag("--allow-emulation", serve.allow_emulation, "Serve beyond loopback even without KVM");
  add_number(app, "--memory-overcommit", serve.memory_overcommit, "RATIO",
             "Memory to promise, over what there is");
  add_number(app, "--disk-overcommit", serve.disk_overcommit, "RATIO", "Disk to promise, over what there is");
  add_number(app, "--admission-wait", serve.admission_wait_seconds, "SECONDS",
             "How long a create waits for room", true);
  add_list(app, "--pool", serve.pools, "[TEMPLATE[:VCPUSxMIBxMIB]=]COUNT",
           "VMs to keep ready; repeat it for other sizes and templates [2]")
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
  add_host(app, serve.host);
}

std::vector<Subcommand> host_subcommands() {
  return {
      {.name = "serve",
       .summary = "Run the server",
       .is_configured = true,
       .prepare = with_options<Options>([](CLI::App& app, Options& o) { add_serve_options(app, o.serve); },
                                        [](Options& o) { return as_status(serve(with_data_dir(o))); })},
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
             add_host(app, o.serve.host);
             add_front(app, o.serve.front);
             add_json(app, o.as_json);
           },
           [](Options& o) { return as_status(doctor(with_data_dir(o).host, o.serve.front, o.as_json)); })},
      {.name = "selftest",
       .summary = "Check, from inside real guests, that they are contained",
       .is_configured = true,
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_vmm_and_images(app, o.serve.host);
             add_value(app, "-k,--only", o.only, "WORD", "Run only the cases with this in their names");
             add_json(app, o.as_json);
           },
           [](Options& o) {
             return selftest({.host = with_data_dir(o).host, .only = o.only, .as_json = o.as_json});
           })},
  };
}

}  // namespace airlock::cli
