// The command line: which command, with which options.
#include <fcntl.h>

#include <csignal>

#include "base/text.h"
#include "cli/console.h"
#include "cli/options/completion.h"
#include "cli/options/manual.h"
#include "cli/options/spelling.h"
#include "cli/options/subcommand.h"

namespace airlock::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kFailedAroundCommand = 125;  // For run and exec, whose command may exit with 1 or 2 itself.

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

// After a parse that left words over. A value after "=" is not repeated, as it may be a secret.
std::string refusal_of_unknown_option(const CLI::App& app) {
  const std::string word = app.remaining().at(0);
  const std::string typed = word.substr(0, word.find('='));
  const std::string meant =
      typed.starts_with("--") ? likely_meant(typed.substr(2), names_of(outline_options(app))) : "";
  if (meant.empty()) return fmt::format("there is no option {}; see {} --help", typed, app.get_name());
  return fmt::format("there is no option {}; did you mean --{}?", typed, meant);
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
  } catch (const CLI::ExtrasError&) {
    complain(refusal_of_unknown_option(app));
    return status_of_misuse;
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

Action add_options(const Subcommand& subcommand, CLI::App& app, Arguments& arguments) {
  Action action = subcommand.prepare(app);
  add_data_dir(app, arguments);
  if (subcommand.is_configured) {
    add_value(app, "--config", arguments.config_file, "FILE",
              "Options in TOML [$AIRLOCK_CONFIG, or /etc/airlock/airlock.toml]");
  }
  return action;
}

std::vector<CommandOutline> outline_commands(const std::vector<Subcommand>& subcommands) {
  std::vector<CommandOutline> outlines;
  for (const Subcommand& subcommand : subcommands) {
    Arguments unused;
    CLI::App app;
    const Action owner_of_targets = add_options(subcommand, app, unused);
    outlines.push_back({subcommand.name, subcommand.summary, subcommand.operands, subcommand.command_from,
                        outline_options(app)});
  }
  return outlines;
}

int run_subcommand(const Subcommand& subcommand, Words words) {
  const std::string usage{trim(fmt::format("airlock {} [OPTIONS] {}", subcommand.name, subcommand.operands))};
  Arguments arguments;
  CLI::App app{subcommand.summary, fmt::format("airlock {}", subcommand.name)};
  app.formatter(std::make_shared<UsageFormatter>(usage));
  const Action action = add_options(subcommand, app, arguments);

  const int status_of_misuse = subcommand.command_from ? kFailedAroundCommand : kBadUsage;
  arguments.operands = take_operands(app, words, subcommand.command_from);
  if (const auto status = parse(app, words, status_of_misuse)) return *status;
  if (arguments.operands.size() < subcommand.least_operands ||
      arguments.operands.size() > subcommand.most_operands) {
    complain(fmt::format("usage: {}; see {} --help", usage, app.get_name()));
    return status_of_misuse;
  }
  if (const auto read = subcommand.is_configured ? configure(app, arguments.config_file) : Result<>{};
      !read) {
    complain(read.error().message);
    return status_of_misuse;
  }
  const Result<int> status = action(arguments);
  if (status) return *status;
  if (is_closed_pipe(status.error())) return 128 + SIGPIPE;
  complain(status.error().message);
  return subcommand.command_from ? kFailedAroundCommand : kFailed;
}

// Gives them all, and lists each under its heading in the help.
std::vector<Subcommand> add_subcommands(CLI::App& app) {
  std::vector<Subcommand> subcommands;
  for (const auto& [heading, group] : {std::pair{"Sandboxes", &client_subcommands},
                                       {"Watching and administering", &team_subcommands},
                                       {"This machine", &host_subcommands},
                                       {"Its data directory", &maintenance_subcommands}}) {
    for (Subcommand& subcommand : group()) {
      if (!std::string_view{subcommand.name}.contains(' '))
        app.add_subcommand(subcommand.name, subcommand.summary)->group(heading);
      subcommands.push_back(std::move(subcommand));
    }
  }
  return subcommands;
}

int dispatch(Words words) {
  Arguments unused;
  CLI::App app{"Runs untrusted code in microVMs.", "airlock"};
  app.formatter(std::make_shared<UsageFormatter>("airlock COMMAND [OPTIONS]"));
  app.set_version_flag("--version", "airlock " AIRLOCK_VERSION);
  add_data_dir(app, unused);
  const std::vector<Subcommand> subcommands = add_subcommands(app);

  // For the shells' scripts, and for the build.
  if (!words.empty() && words[0] == "__complete")
    return print_completions(outline_commands(subcommands), {words.begin() + 1, words.end()});
  if (words == Words{"__manual"}) {
    fmt::print("{}", format_manual(outline_commands(subcommands), AIRLOCK_VERSION));
    return 0;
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
    const std::string meant = likely_meant(rest[0], names_of(subcommands));
    complain(fmt::format("\"{}\" is not a command; {}", rest[0],
                         meant.empty() ? "see airlock --help" : fmt::format("did you mean \"{}\"?", meant)));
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
