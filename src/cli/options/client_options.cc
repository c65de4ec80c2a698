// The options of the commands that are clients of the API.
#include "cli/console.h"
#include "cli/options/subcommand.h"

namespace airlock::cli {
namespace {

struct Options : Arguments {
  bool as_json = false;
  SandboxOptions sandbox;
  ProcessOptions process;
  ListOptions list;
  ActOptions act;
  RollbackOptions rollback;
  ForkOptions fork;
  VerbOptions verb;
  EgressCommand egress;
  BuildOptions build;
  bool follow = false;
  CopyOptions copy;
  ForwardOptions forward;
  McpOptions mcp{.version = AIRLOCK_VERSION};
};

void add_repeated(CLI::App& app, const char* names, Words& target, const char* shape, const char* help) {
  app.add_option(names)->description(help)->type_name(shape)->take_all()->each(
      [&target](const std::string& text) { target.push_back(text); });
}

void add_only_json(CLI::App& app, Options& options) { add_json(app, options.as_json); }

void add_env(CLI::App& app, EnvOptions& env) {
  add_repeated(app, "-e,--env", env.variables, "KEY[=VALUE]", "Set a variable, or pass on this shell's");
  add_repeated(app, "--env-file", env.files, "FILE", "Read variables from a file");
}

void add_policy(CLI::App& app, PolicyOptions& policy) {
  add_repeated(app, "--allow", policy.allow, "RULE",
               "Allow pypi, example.com, *.example.com, all or the like");
  add_repeated(app, "--deny", policy.deny, "RULE", "Deny this, whatever allows it");
  // Not the last of several: the restrictions in the others would be lost.
  add_value(app, "--policy", policy.file, "FILE", "A network policy in JSON; - for standard input")
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  add_repeated(app, "--secret", policy.secrets, "NAME@HOST", "Add a secret to HTTPS requests for this host");
}

void add_settings(CLI::App& app, SettingsOptions& settings) {
  add_value(app, "--name", settings.name, "NAME", "A name for the sandbox");
  add_repeated(app, "-l,--label", settings.labels, "KEY=VALUE", "Metadata, which ls and rm filter by");
  add_env(app, settings.env);
  add_policy(app, settings.policy);
  add_value(app, "--idle-timeout", settings.idle_timeout, "TIME", "Act after this long without use; or none");
  add_value(app, "--idle-action", settings.idle_action, "pause|suspend|stop|delete",
            "What is done then [suspend]");
  add_value(app, "--max-lifetime", settings.max_lifetime, "TIME", "Delete it at this age, in use or not");
  add_value(app, "--checkpoint-every", settings.checkpoint_every, "TIME", "Take a snapshot this often");
  add_value(app, "--checkpoint-keep", settings.checkpoint_keep, "N", "How many of those to keep [3]");
}

void add_disk_only(CLI::App& app, bool& disk_only) {
  app.add_flag("--disk-only", disk_only, "Boot from the snapshot's disk, without its memory");
}

void add_resources(CLI::App& app, ResourceOptions& resources) {
  add_value(app, "--cpus", resources.cpus, "N", "Virtual CPUs");
  add_value(app, "-m,--memory", resources.memory, "SIZE", "Memory, such as 512m or 2g");
  add_value(app, "--disk", resources.disk, "SIZE", "Disk, such as 20g");
}

void add_registry(CLI::App& app, bool& pull, LoginOptions& login) {
  app.add_flag("--pull", pull, "Ask the registry again what the image's tag means");
  add_value(app, "--registry-user", login.user, "USER", "Log in to the registry");
  app.add_flag("--registry-password-stdin", login.password_on_input, "With the password on standard input");
}

void add_build(CLI::App& app, Options& options) {
  BuildOptions& build = options.build;
  add_repeated(app, "-t,--tag", build.tags, "NAME[:TAG]", "What to call it [the context's name]");
  add_value(app, "-f,--file", build.file, "FILE",
            "The Dockerfile; - for standard input [CONTEXT/Dockerfile]");
  add_repeated(app, "--build-arg", build.arguments, "KEY[=VALUE]", "Set an ARG, or pass on this shell's");
  add_value(app, "--target", build.target, "STAGE", "The stage to build [the last]");
  add_value(app, "--image", build.image, "REF", "Instead of a Dockerfile: an image in a registry");
  add_value(app, "--archive", build.archive, "FILE", "Or an image from docker save, or an OCI archive");
  add_repeated(app, "--packages", build.packages, "NAME,...", "Or base, with these Debian packages");
  add_value(app, "--from-template", build.from_template, "NAME", "Or another template");
  add_value(app, "--from-snapshot", build.from_snapshot, "SNAPSHOT", "Or a snapshot's disk");
  add_value(app, "--start", build.start, "COMMAND", "What sandboxes begin with running");
  add_value(app, "--ready", build.ready, "COMMAND", "What succeeds once that is up");
  app.add_flag("--no-cache", build.no_cache, "Run every step again");
  add_registry(app, build.pull, build.login);
  add_value(app, "--registry", build.registry, "HOST", "The one registry that gets the login [--image's]");
  add_resources(app, build.resources);
  add_policy(app, build.policy);
  add_json(app, build.as_json);
}

void add_sandbox(CLI::App& app, SandboxOptions& sandbox) {
  add_value(app, "--template", sandbox.template_name, "NAME", "What to start from [base]");
  add_value(app, "--image", sandbox.image, "REF", "Start from this image instead, built on first use");
  add_registry(app, sandbox.pull, sandbox.login);
  add_value(app, "--snapshot", sandbox.snapshot, "SNAPSHOT", "Start from this snapshot instead");
  add_disk_only(app, sandbox.disk_only);
  add_resources(app, sandbox.resources);
  add_settings(app, sandbox.settings);
}

void add_process(CLI::App& app, ProcessOptions& process) {
  app.add_flag("-i,--interactive", process.interactive, "Send standard input to the command");
  app.add_flag("-t,--tty", process.tty, "Give the command a terminal");
  add_value(app, "-w,--workdir", process.workdir, "DIR", "Where the command starts [the user's home]");
  add_value(app, "-u,--user", process.user, "USER", "Who runs the command [user]");
  add_value(app, "--timeout", process.timeout, "TIME", "Kill the command after 30s, 5m or the like");
  add_count(app, "--stop-timeout", process.stop_timeout_seconds, 1, 3600,
            "How long the command has to exit after a signal", "SECONDS");
}

void add_filters(CLI::App& app, Words& filters) {
  add_repeated(app, "-l,--filter,--label", filters, "KEY=VALUE",
               "Only sandboxes with this metadata; all must match");
}

void add_verb(CLI::App& app, Options& options) {
  add_quiet_or_json(app, options.verb.quiet, options.verb.as_json);
}

void add_egress(CLI::App& app, Options& options) {
  EgressCommand& egress = options.egress;
  app.add_flag("-f,--follow", egress.follow, "For log: go on printing, until the sandbox is deleted");
  app.add_flag("--refused", egress.refused_only, "For log: only what was refused");
  add_policy(app, egress.policy);
  app.add_flag("--none", egress.none, "For set and ceiling: remove the policy");
  add_json(app, egress.as_json);
}

void add_mcp(CLI::App& app, Options& options) {
  McpOptions& mcp = options.mcp;
  add_value(app, "--sandbox", mcp.lent, "SANDBOX", "Lend the agent this one, as its first");
  add_count(app, "--max-sandboxes", mcp.most_sandboxes, 1, 1000, "How many the agent may have at once");
  app.add_flag("--keep", mcp.keep, "Leave its sandboxes and checkpoints when it ends");
  add_sandbox(app, mcp.sandbox);
}

// A command that asks for the API's action of the same name.
Subcommand action(const char* name, const char* summary) {
  const auto prepare = [name](CLI::App& app) -> Action {
    const auto options = std::make_shared<ActOptions>();
    add_filters(app, options->filters);
    add_json(app, options->as_json);
    return [name, options](const Arguments& arguments) {
      options->sandboxes = arguments.operands;
      return act(arguments.data_dir, name, *options);
    };
  };
  return {.name = name,
          .summary = summary,
          .operands = "[SANDBOX...]",
          .most_operands = SIZE_MAX,
          .prepare = prepare};
}

}  // namespace

std::vector<Subcommand> client_subcommands() {
  return {
      {.name = "run",
       .summary = "Run a command in a new sandbox, then delete the sandbox",
       .operands = "[--] COMMAND [ARG...]",
       .most_operands = SIZE_MAX,
       .command_from = 0,
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_process(app, o.process);
             add_sandbox(app, o.sandbox);
             app.add_flag("--rm")->group("");  // Docker's habit, and always true here.
           },
           [](Options& o) {
             o.process.command = o.operands;
             return run(o.data_dir, o.sandbox, o.process);
           })},
      {.name = "create",
       .summary = "Create a sandbox, and print its id",
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_sandbox(app, o.sandbox);
             add_json(app, o.as_json);
           },
           [](Options& o) { return create(o.data_dir, o.sandbox, o.as_json); })},
      {.name = "ls",
       .summary = "List sandboxes",
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_quiet_or_json(app, o.list.quiet, o.list.as_json);
             add_filters(app, o.list.filters);
           },
           [](Options& o) { return list(o.data_dir, o.list); })},
      {.name = "inspect",
       .summary = "Show one sandbox",
       .operands = "SANDBOX",
       .least_operands = 1,
       .most_operands = 1,
       .prepare = with_options<Options>(
           add_only_json, [](Options& o) { return inspect(o.data_dir, o.operands[0], o.as_json); })},
      {.name = "exec",
       .summary = "Run a command in a sandbox",
       .operands = "SANDBOX [--] COMMAND [ARG...]",
       .least_operands = 1,
       .most_operands = SIZE_MAX,
       .command_from = 1,
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_process(app, o.process);
             add_env(app, o.process.env);
           },
           [](Options& o) {
             o.process.command.assign(o.operands.begin() + 1, o.operands.end());
             return exec(o.data_dir, o.operands[0], o.process);
           })},
      {.name = "cp",
       .summary = "Copy a file or a directory into or out of a sandbox",
       .operands = "{PATH SANDBOX:PATH | SANDBOX:PATH PATH}",
       .least_operands = 2,
       .most_operands = 2,
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_value(app, "-u,--user", o.copy.user, "USER", "Who reads or writes in the sandbox [user]");
             app.add_flag("-r,-R")->group("");  // The habit of cp, and always true here.
           },
           [](Options& o) {
             return copy(o.data_dir, {.from = o.operands[0], .to = o.operands[1], .user = o.copy.user});
           })},
      {.name = "port-forward",
       .summary = "Carry TCP connections from local ports to a sandbox's",
       .operands = "SANDBOX [LOCAL:]PORT...",
       .least_operands = 2,
       .most_operands = SIZE_MAX,
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_value(app, "--address", o.forward.address, "ADDRESS", "Where to listen [127.0.0.1]");
           },
           [](Options& o) {
             o.forward.sandbox = o.operands[0];
             o.forward.ports.assign(o.operands.begin() + 1, o.operands.end());
             return forward_ports(o.data_dir, o.forward);
           })},
      {.name = "rm",
       .summary = "Delete sandboxes",
       .operands = "[SANDBOX...]",
       .most_operands = SIZE_MAX,
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             add_filters(app, o.act.filters);
             app.add_flag("-f,--force", o.act.force, "Do not mind a sandbox that does not exist");
           },
           [](Options& o) {
             o.act.sandboxes = o.operands;
             return act(o.data_dir, "rm", o.act);
           })},
      action("pause", "Freeze sandboxes, in memory"),
      action("suspend", "Save sandboxes' memory and disks, and free their VMs"),
      action("wake", "Undo a pause or a suspend"),
      action("stop", "End sandboxes' processes, and keep their disks"),
      action("start", "Boot sandboxes from their disks"),
      {.name = "checkpoint",
       .summary = "Take a snapshot of a sandbox, and print its id",
       .operands = "SANDBOX [LABEL]",
       .least_operands = 1,
       .most_operands = 2,
       .prepare = with_options<Options>(add_only_json,
                                        [](Options& o) {
                                          CheckpointOptions options{.sandbox = o.operands[0],
                                                                    .as_json = o.as_json};
                                          if (o.operands.size() > 1) options.label = o.operands[1];
                                          return checkpoint(o.data_dir, options);
                                        })},
      {.name = "rollback",
       .summary = "Return a sandbox to one of its snapshots",
       .operands = "SANDBOX SNAPSHOT",
       .least_operands = 2,
       .most_operands = 2,
       .prepare =
           with_options<Options>([](CLI::App& app, Options& o) { add_disk_only(app, o.rollback.disk_only); },
                                 [](Options& o) {
                                   o.rollback.sandbox = o.operands[0];
                                   o.rollback.snapshot = o.operands[1];
                                   return roll_back(o.data_dir, o.rollback);
                                 })},
      {.name = "fork",
       .summary = "Copy a sandbox with its memory and processes, and print the new ids",
       .operands = "SANDBOX",
       .least_operands = 1,
       .most_operands = 1,
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             app.add_option("-n,--count", o.fork.count, "How many children [1]")->type_name("N");
             add_settings(app, o.fork.children);
             add_json(app, o.fork.as_json);
           },
           [](Options& o) {
             o.fork.sandbox = o.operands[0];
             return fork_sandbox(o.data_dir, o.fork);
           })},
      {.name = "snapshot",
       .summary = "List, delete or verify snapshots",
       .operands = "{ls [SANDBOX] | rm SNAPSHOT... | verify [SNAPSHOT...]}",
       .least_operands = 1,
       .most_operands = SIZE_MAX,
       .prepare = with_options<Options>(
           add_verb, [](Options& o) { return manage_snapshots(o.data_dir, with_verb(o.verb, o.operands)); })},
      {.name = "template",
       .summary = "Build, list, tag or delete templates; see also template build --help",
       .operands = "{ls | tag NAME[:TAG] TAG... | untag NAME:TAG... | rm NAME... | builds [NAME] | logs "
                   "BUILD | cancel BUILD...}",
       .least_operands = 1,
       .most_operands = SIZE_MAX,
       .prepare = with_options<Options>(
           [](CLI::App& app, Options& o) {
             app.add_flag("-f,--follow", o.follow, "For logs: go on printing, until the build ends");
             add_verb(app, o);
           },
           [](Options& o) {
             return manage_templates(o.data_dir, {with_verb(o.verb, o.operands), o.follow});
           })},
      {.name = "template build",
       .summary = "Build a template, and print its name and digest",
       .operands = "[CONTEXT]",
       .most_operands = 1,
       .prepare = with_options<Options>(add_build,
                                        [](Options& o) {
                                          if (!o.operands.empty()) o.build.context = o.operands[0];
                                          return build_template(o.data_dir, o.build);
                                        })},
      {.name = "egress",
       .summary = "See what a sandbox tried to reach, and set what it may",
       .operands = "{log SANDBOX | suggest SANDBOX | show SANDBOX | set SANDBOX | ceiling}",
       .least_operands = 1,
       .most_operands = 2,
       .prepare = with_options<Options>(add_egress,
                                        [](Options& o) {
                                          o.egress.verb = o.operands[0];
                                          if (o.operands.size() > 1) o.egress.sandbox = o.operands[1];
                                          return manage_egress(o.data_dir, o.egress);
                                        })},
      {.name = "secret",
       .summary = "Store, list or delete the secrets that sandboxes use but never see",
       .operands = "{set NAME | ls | rm NAME...}",
       .least_operands = 1,
       .most_operands = SIZE_MAX,
       .prepare = with_options<Options>(
           add_verb, [](Options& o) { return manage_secrets(o.data_dir, with_verb(o.verb, o.operands)); })},
      {.name = "mcp",
       .summary = "Give an agent sandboxes, as a Model Context Protocol server on stdio",
       .prepare = with_options<Options>(add_mcp, [](Options& o) { return serve_mcp(o.data_dir, o.mcp); })},
      {.name = "env",
       .summary = "Print the variables that point clients at the server",
       .prepare = with_options<Options>([](CLI::App&, Options&) {},
                                        [](Options& o) { return print_env(o.data_dir); })},
  };
}

}  // namespace airlock::cli
