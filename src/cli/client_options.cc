// The options of the commands that are clients of the API.
#include "cli/subcommand.h"

namespace airlock::cli {
namespace {

struct Options : Arguments {
  bool as_json = false;
  SandboxOptions sandbox;
  ProcessOptions process;
  ListOptions list;
  RemoveOptions remove;
  CopyOptions copy;
};

void add_repeated(CLI::App& app, const char* names, Words& target, const char* shape, const char* help) {
  app.add_option(names)->description(help)->type_name(shape)->take_all()->each(
      [&target](const std::string& text) { target.push_back(text); });
}

void add_json(CLI::App& app, Options& options) {
  app.add_flag("--json", options.as_json, "Print JSON, for scripts");
}

void add_env(CLI::App& app, EnvOptions& env) {
  add_repeated(app, "-e,--env", env.variables, "KEY[=VALUE]", "Set a variable, or pass on this shell's");
  add_repeated(app, "--env-file", env.files, "FILE", "Read variables from a file");
}

void add_sandbox(CLI::App& app, SandboxOptions& sandbox) {
  add_value(app, "--name", sandbox.name, "NAME", "A name for the sandbox");
  add_value(app, "--template", sandbox.template_name, "NAME", "What to start from [base]");
  add_value(app, "--cpus", sandbox.cpus, "N", "Virtual CPUs");
  add_value(app, "-m,--memory", sandbox.memory, "SIZE", "Memory, such as 512m or 2g");
  add_value(app, "--disk", sandbox.disk, "SIZE", "Disk, such as 20g");
  add_repeated(app, "-l,--label", sandbox.labels, "KEY=VALUE", "Metadata, which ls and rm filter by");
  add_repeated(app, "--allow", sandbox.allow, "RULE", "Refused: sandboxes have no network in this version");
  add_env(app, sandbox.env);
}

void add_process(CLI::App& app, ProcessOptions& process) {
  app.add_flag("-i,--interactive", process.interactive, "Send standard input to the command");
  app.add_flag("-t,--tty", process.tty, "Give the command a terminal");
  add_value(app, "-w,--workdir", process.workdir, "DIR", "Where the command starts [the user's home]");
  add_value(app, "-u,--user", process.user, "USER", "Who runs the command [user]");
  add_value(app, "--timeout", process.timeout, "TIME", "Kill the command after 30s, 5m or the like");
  app.add_option("--stop-timeout", process.stop_timeout_seconds,
                 "How long the command has to exit after a signal [5]")
      ->option_text("SECONDS")
      ->check(CLI::Range(1, 3600));
}

void add_filters(CLI::App& app, Words& filters) {
  add_repeated(app, "-l,--filter,--label", filters, "KEY=VALUE",
               "Only sandboxes with this metadata; all must match");
}

const auto kSubcommands = std::to_array<Subcommand>({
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
           add_json(app, o);
         },
         [](Options& o) { return create(o.data_dir, o.sandbox, o.as_json); })},
    {.name = "ls",
     .summary = "List sandboxes",
     .prepare = with_options<Options>(
         [](CLI::App& app, Options& o) {
           auto* const quiet = app.add_flag("-q,--quiet", o.list.quiet, "Print only the ids");
           app.add_flag("--json", o.list.as_json, "Print JSON, for scripts")->excludes(quiet);
           add_filters(app, o.list.filters);
         },
         [](Options& o) { return list(o.data_dir, o.list); })},
    {.name = "inspect",
     .summary = "Show one sandbox",
     .operands = "SANDBOX",
     .least_operands = 1,
     .most_operands = 1,
     .prepare = with_options<Options>(
         add_json, [](Options& o) { return inspect(o.data_dir, o.operands[0], o.as_json); })},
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
    {.name = "rm",
     .summary = "Delete sandboxes",
     .operands = "[SANDBOX...]",
     .most_operands = SIZE_MAX,
     .prepare = with_options<Options>(
         [](CLI::App& app, Options& o) {
           add_filters(app, o.remove.filters);
           app.add_flag("-f,--force", o.remove.force, "Do not mind a sandbox that does not exist");
         },
         [](Options& o) {
           o.remove.sandboxes = o.operands;
           return remove(o.data_dir, o.remove);
         })},
    {.name = "env",
     .summary = "Print the variables that point clients at the server",
     .prepare =
         with_options<Options>([](CLI::App&, Options&) {}, [](Options& o) { return print_env(o.data_dir); })},
});

}  // namespace

std::span<const Subcommand> client_subcommands() { return kSubcommands; }

}  // namespace airlock::cli
