// The command line: which command, with which options.
#include <fcntl.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/data_dir.h"
#include "cli/host_commands.h"

namespace airlock::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kFailedAroundCommand = 125;  // For run and exec, whose command may exit with 1 or 2 itself.

struct Options {
  DataDirFlag data_dir;
  Words operands;
  bool as_json = false;
  SandboxOptions sandbox;
  ProcessOptions process;
  ListOptions list;
  RemoveOptions remove;
  CopyOptions copy;
  ServeOptions serve;
};

struct Subcommand {
  const char* name;
  const char* summary;
  const char* operands = "";  // For the usage line.
  size_t least_operands = 0;
  size_t most_operands = 0;
  std::optional<size_t> command_from;  // The operand that begins a guest's command, with options of its own.
  void (*add_options)(CLI::App&, Options&);
  Result<int> (*run)(Options&);
};

template <typename T>
CLI::Option* add_value(CLI::App& app, const char* names, T& target, const char* shape, const char* help) {
  return app
      .add_option_function<std::string>(
          names, [&target](const std::string& text) { target = text; }, help)
      ->type_name(shape)
      ->take_last();
}

void add_repeated(CLI::App& app, const char* names, Words& target, const char* shape, const char* help) {
  app.add_option(names)->description(help)->type_name(shape)->take_all()->each(
      [&target](const std::string& text) { target.push_back(text); });
}

void add_number(CLI::App& app, const char* name, double& target, const char* shape, const char* help,
                bool may_be_zero = false) {
  const auto check = [may_be_zero](const std::string& text) -> std::string {
    const double number = parse_number<double>(text).value_or(-1);
    if (number <= 1e6 && (number > 0 || (may_be_zero && number == 0))) return "";
    return fmt::format("must be a number {} 0, up to a million", may_be_zero ? "from" : "above");
  };
  app.add_option(name, target, help)->type_name(shape)->check(check)->capture_default_str();
}

void add_json(CLI::App& app, Options& options) {
  app.add_flag("--json", options.as_json, "Print JSON, for scripts");
}

void add_data_dir(CLI::App& app, Options& options) {
  add_value(app, "--data-dir", options.data_dir, "DIR",
            "The server's directory [$AIRLOCK_DATA_DIR, or /var/lib/airlock]")
      ->check([](const std::string& text) { return text.empty() ? "cannot be empty" : ""; });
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

void add_rate(CLI::App& app, const std::string& name, uint32_t& rate, uint32_t most, std::string_view what) {
  app.add_option(name, rate, fmt::format("{}; 0 for no limit [{}]", what, rate))
      ->check(CLI::Range(0U, most).description(""))
      ->type_name("N");
}

void add_host(CLI::App& app, Options& options) {
  HostOptions& host = options.serve.host;
  add_value(app, "--vmm", host.vmm, "NAME", "Which VMM to use [auto]")
      ->check(CLI::IsMember({"auto", "firecracker", "qemu"}));
  add_value(app, "--firecracker", host.firecracker, "DIR", "Where firecracker and jailer are");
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
  add_value(app, "--kernel", host.kernel, "FILE", "A guest kernel of your own");
  add_value(app, "--mirror", host.mirror, "URL[,SECURITY_URL]", "A Debian mirror, instead of this machine's");
  add_number(app, "--watchdog", host.watchdog_seconds, "SECONDS",
             "Kill a VMM that does not answer for this long");
}

void add_serve(CLI::App& app, Options& options) {
  ServeOptions& serve = options.serve;
  add_value(app, "--listen", serve.listen, "HOST:PORT", "Where to serve [127.0.0.1:8080]");
  app.add_flag("--allow-emulation", serve.allow_emulation, "Serve beyond loopback even without KVM");
  add_number(app, "--memory-overcommit", serve.memory_overcommit, "RATIO",
             "Memory to promise, over what there is");
  add_number(app, "--disk-overcommit", serve.disk_overcommit, "RATIO", "Disk to promise, over what there is");
  add_number(app, "--admission-wait", serve.admission_wait_seconds, "SECONDS",
             "How long a create waits for room", true);
  app.add_flag("-v,--verbose", serve.verbose, "Log in more detail");
  app.add_flag("--transient", serve.transient)->group("");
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

const auto kSubcommands = std::to_array<Subcommand>({
    {.name = "run",
     .summary = "Run a command in a new sandbox, then delete the sandbox",
     .operands = "[--] COMMAND [ARG...]",
     .most_operands = SIZE_MAX,
     .command_from = 0,
     .add_options =
         [](CLI::App& app, Options& o) {
           add_process(app, o.process);
           add_sandbox(app, o.sandbox);
           app.add_flag("--rm")->group("");  // Docker's habit, and always true here.
         },
     .run =
         [](Options& o) {
           o.process.command = o.operands;
           return run(o.data_dir, o.sandbox, o.process);
         }},
    {.name = "create",
     .summary = "Create a sandbox, and print its id",
     .add_options =
         [](CLI::App& app, Options& o) {
           add_sandbox(app, o.sandbox);
           add_json(app, o);
         },
     .run = [](Options& o) { return create(o.data_dir, o.sandbox, o.as_json); }},
    {.name = "ls",
     .summary = "List sandboxes",
     .add_options =
         [](CLI::App& app, Options& o) {
           auto* const quiet = app.add_flag("-q,--quiet", o.list.quiet, "Print only the ids");
           app.add_flag("--json", o.list.as_json, "Print JSON, for scripts")->excludes(quiet);
           add_filters(app, o.list.filters);
         },
     .run = [](Options& o) { return list(o.data_dir, o.list); }},
    {.name = "inspect",
     .summary = "Show one sandbox",
     .operands = "SANDBOX",
     .least_operands = 1,
     .most_operands = 1,
     .add_options = add_json,
     .run = [](Options& o) { return inspect(o.data_dir, o.operands[0], o.as_json); }},
    {.name = "exec",
     .summary = "Run a command in a sandbox",
     .operands = "SANDBOX [--] COMMAND [ARG...]",
     .least_operands = 1,
     .most_operands = SIZE_MAX,
     .command_from = 1,
     .add_options =
         [](CLI::App& app, Options& o) {
           add_process(app, o.process);
           add_env(app, o.process.env);
         },
     .run =
         [](Options& o) {
           o.process.command.assign(o.operands.begin() + 1, o.operands.end());
           return exec(o.data_dir, o.operands[0], o.process);
         }},
    {.name = "cp",
     .summary = "Copy a file or a directory into or out of a sandbox",
     .operands = "{PATH SANDBOX:PATH | SANDBOX:PATH PATH}",
     .least_operands = 2,
     .most_operands = 2,
     .add_options =
         [](CLI::App& app, Options& o) {
           add_value(app, "-u,--user", o.copy.user, "USER", "Who reads or writes in the sandbox [user]");
           app.add_flag("-r,-R")->group("");  // The habit of cp, and always true here.
         },
     .run =
         [](Options& o) {
           return copy(o.data_dir, {.from = o.operands[0], .to = o.operands[1], .user = o.copy.user});
         }},
    {.name = "rm",
     .summary = "Delete sandboxes",
     .operands = "[SANDBOX...]",
     .most_operands = SIZE_MAX,
     .add_options =
         [](CLI::App& app, Options& o) {
           add_filters(app, o.remove.filters);
           app.add_flag("-f,--force", o.remove.force, "Do not mind a sandbox that does not exist");
         },
     .run =
         [](Options& o) {
           o.remove.sandboxes = o.operands;
           return remove(o.data_dir, o.remove);
         }},
    {.name = "env",
     .summary = "Print the variables that point clients at the server",
     .add_options = [](CLI::App&, Options&) {},
     .run = [](Options& o) { return print_env(o.data_dir); }},
    {.name = "serve",
     .summary = "Run the server",
     .add_options = add_serve,
     .run = [](Options& o) { return as_status(serve(with_data_dir(o))); }},
    {.name = "setup",
     .summary = "Prepare the guest kernel and the base template",
     .add_options = add_host,
     .run = [](Options& o) { return as_status(setup(with_data_dir(o).host)); }},
    {.name = "doctor",
     .summary = "Check this machine, and name the fix for what is missing",
     .add_options =
         [](CLI::App& app, Options& o) {
           add_host(app, o);
           add_json(app, o);
         },
     .run = [](Options& o) { return as_status(doctor(with_data_dir(o).host, o.as_json)); }},
});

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
  Options options;
  CLI::App app{subcommand.summary, fmt::format("airlock {}", subcommand.name)};
  app.formatter(std::make_shared<UsageFormatter>(usage));
  subcommand.add_options(app, options);
  add_data_dir(app, options);

  const int status_of_misuse = subcommand.command_from ? kFailedAroundCommand : kBadUsage;
  options.operands = take_operands(app, words, subcommand.command_from);
  if (const auto status = parse(app, words, status_of_misuse)) return *status;
  if (options.operands.size() < subcommand.least_operands ||
      options.operands.size() > subcommand.most_operands) {
    complain("usage: " + usage);
    return status_of_misuse;
  }
  const Result<int> status = subcommand.run(options);
  if (status) return *status;
  if (is_closed_pipe(status.error())) return 128 + SIGPIPE;
  complain(status.error().message);
  return subcommand.command_from ? kFailedAroundCommand : kFailed;
}

int dispatch(Words words) {
  Options unused;
  CLI::App app{"Runs untrusted code in microVMs.", "airlock"};
  app.formatter(std::make_shared<UsageFormatter>("airlock COMMAND [OPTIONS]"));
  app.set_version_flag("--version", "airlock " AIRLOCK_VERSION);
  add_data_dir(app, unused);
  for (const Subcommand& subcommand : kSubcommands)
    app.add_subcommand(subcommand.name, subcommand.summary)->group("Commands");

  // Options before the command's name are the command's own.
  Words rest = take_operands(app, words, 0);
  if (!rest.empty() && rest[0] == "help") {
    rest.erase(rest.begin());
    words.emplace_back("--help");
  }
  if (rest.empty()) return parse(app, words.empty() ? Words{"--help"} : words, kBadUsage).value_or(kBadUsage);
  const auto found = std::ranges::find(kSubcommands, rest[0], &Subcommand::name);
  if (found == kSubcommands.end()) {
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
