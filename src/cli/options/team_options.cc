// The options of the commands for those who run Airlock for a team.
#include "cli/client/nodes.h"
#include "cli/client/team.h"
#include "cli/options/subcommand.h"

namespace airlock::cli {
namespace {

constexpr uint32_t kMostAuditLines = 1'000'000;

struct Options : Arguments {
  bool as_json = false;
  VerbOptions verb;
  QuotaOptions quotas;
  KeyOptions key;
  AuditOptions audit;
  EventOptions events;
  UsageOptions usage;
  DrainOptions drain;
};

void add_formats(CLI::App& app, Options& options, const char* quiet_help) {
  add_quiet_or_json(app, options.verb.quiet, options.verb.as_json, quiet_help);
}

void add_tenant(CLI::App& app, Options& options) {
  QuotaOptions& quotas = options.quotas;
  add_value(app, "--sandboxes", quotas.sandboxes, "N", "Its sandboxes, in any state; each quota may be none");
  add_value(app, "--cpus", quotas.cpus, "N", "The virtual CPUs of its VMs");
  add_value(app, "-m,--memory", quotas.memory, "SIZE", "The memory of its VMs, such as 16g");
  add_value(app, "--disk", quotas.disk, "SIZE", "The disks of its sandboxes");
  add_value(app, "--stored", quotas.stored, "SIZE", "What its snapshots and templates store");
  add_value(app, "--rate", quotas.rate, "N", "Its requests in a second");
  add_formats(app, options, "Print only the names");
}

void add_key(CLI::App& app, Options& options) {
  add_value(app, "--tenant", options.key.tenant, "NAME", "Whose keys [your own tenant's]");
  add_value(app, "--role", options.key.role, "admin|member|read-only", "For create: what it may do [member]");
  add_value(app, "--expires", options.key.expires, "TIME", "For create: after 12h, 30d or the like");
  add_formats(app, options, "Print only the ids; from create, only the secret");
}

void add_audit(CLI::App& app, Options& options) {
  add_value(app, "--tenant", options.audit.tenant, "NAME", "Whose log [your own tenant's]");
  add_value(app, "--key", options.audit.key, "KEY", "Only what this key did");
  add_count(app, "-n,--count", options.audit.count, 1, kMostAuditLines, "How many lines");
  add_json(app, options.audit.as_json);
}

void add_events(CLI::App& app, Options& options) {
  app.add_flag("-f,--follow", options.events.follow, "Print them as they happen, from now on");
  add_value(app, "--after", options.events.after, "SEQ", "Begin after the event with this number");
  add_json(app, options.events.as_json);
}

void add_usage(CLI::App& app, Options& options) {
  add_count(app, "-n,--count", options.usage.count, 1, 720, "How many of the latest samples");
  add_json(app, options.usage.as_json);
}

void add_node(CLI::App& app, Options& options) {
  auto* const no_wait = app.add_flag("--no-wait", options.drain.no_wait, "For drain: only begin it");
  add_value(app, "--timeout", options.drain.timeout, "TIME", "For drain: how long to wait [1h]")
      ->excludes(no_wait);
  add_formats(app, options, "Print only the ids, and no progress");
}

}  // namespace

std::vector<Subcommand> team_subcommands() {
  return {
      {.name = "usage",
       .summary = "Show what a sandbox has used of its CPUs, memory and disk",
       .operands = "SANDBOX",
       .least_operands = 1,
       .most_operands = 1,
       .prepare = with_options<Options>(add_usage,
                                        [](Options& o) {
                                          o.usage.sandbox = o.operands[0];
                                          return show_usage(o.data_dir, o.usage);
                                        })},
      {.name = "events",
       .summary = "Show or follow what happens to sandboxes",
       .operands = "[SANDBOX]",
       .most_operands = 1,
       .prepare = with_options<Options>(add_events,
                                        [](Options& o) {
                                          if (!o.operands.empty()) o.events.sandbox = o.operands[0];
                                          return show_events(o.data_dir, o.events);
                                        })},
      {.name = "whoami",
       .summary = "Show the tenant and the role of your key",
       .prepare = with_options<Options>([](CLI::App& app, Options& o) { add_json(app, o.as_json); },
                                        [](Options& o) { return show_caller(o.data_dir, o.as_json); })},
      {.name = "tenant",
       .summary = "Create or show tenants, and set their quotas",
       .operands = "{create NAME | ls | show [NAME] | quota NAME}",
       .least_operands = 1,
       .most_operands = 2,
       .prepare = with_options<Options>(
           add_tenant,
           [](Options& o) { return manage_tenants(o.data_dir, with_verb(o.verb, o.operands), o.quotas); })},
      {.name = "key",
       .summary = "Create, list or revoke API keys",
       .operands = "{create NAME | ls | revoke KEY...}",
       .least_operands = 1,
       .most_operands = SIZE_MAX,
       .prepare = with_options<Options>(
           add_key,
           [](Options& o) { return manage_keys(o.data_dir, with_verb(o.verb, o.operands), o.key); })},
      {.name = "audit",
       .summary = "Show who did what, newest first",
       .prepare =
           with_options<Options>(add_audit, [](Options& o) { return show_audit_log(o.data_dir, o.audit); })},
      {.name = "node",
       .summary = "List, cordon, drain or forget a cluster's nodes",
       .operands = "{ls | cordon NODE | uncordon NODE | drain NODE | rm NODE}",
       .least_operands = 1,
       .most_operands = 2,
       .prepare = with_options<Options>(
           add_node,
           [](Options& o) { return manage_nodes(o.data_dir, with_verb(o.verb, o.operands), o.drain); })},
  };
}

}  // namespace airlock::cli
