// What main needs to know of a command. Only for the files that parse options: CLI11 is slow to compile.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <memory>
#include <vector>

#include "cli/client/commands.h"
#include "cli/options/outline.h"

namespace airlock::cli {

// What every command is given, beside its own options.
struct Arguments {
  DataDirFlag data_dir;
  std::optional<Path> config_file;
  Words operands;
};

// Runs a command whose options have been parsed, and gives its exit status.
using Action = std::function<Result<int>(const Arguments&)>;

struct Subcommand {
  const char* name;  // Two words for a verb that has options of its own.
  const char* summary;
  const char* operands = "";  // For the usage line.
  size_t least_operands = 0;
  size_t most_operands = 0;
  std::optional<size_t> command_from;  // The operand that begins a guest's command, with options of its own.
  bool is_configured = false;          // See configure.
  std::function<Action(CLI::App&)> prepare;  // Adds the command's options.
};

// A Subcommand::prepare that parses into an `Options`, which derives from Arguments.
template <typename Options>
std::function<Action(CLI::App&)> with_options(void (*add_options)(CLI::App&, Options&),
                                              Result<int> (*run)(Options&)) {
  return [=](CLI::App& app) -> Action {
    const auto options = std::make_shared<Options>();
    add_options(app, *options);
    return [=](const Arguments& arguments) {
      static_cast<Arguments&>(*options) = arguments;
      return run(*options);
    };
  };
}

template <typename T>
CLI::Option* add_value(CLI::App& app, const char* names, T& target, const char* shape, const char* help) {
  return app
      .add_option_function<std::string>(
          names, [&target](const std::string& text) { target = text; }, help)
      ->type_name(shape)
      ->take_last();
}

void add_data_dir(CLI::App& app, Arguments& arguments);

// Those that --help lists, but for itself.
std::vector<OptionOutline> outline_options(const CLI::App& app);

// After a parse: gives each option that was not typed its value in the environment, or else in the file.
Result<> configure(CLI::App& app, const std::optional<Path>& chosen_file);

// The commands that are clients of the API.
std::vector<Subcommand> client_subcommands();
std::vector<Subcommand> team_subcommands();
std::vector<Subcommand> node_subcommands();

// Those that act on this machine.
std::vector<Subcommand> host_subcommands();
std::vector<Subcommand> migrate_subcommands();
std::vector<Subcommand> halt_subcommands();

}  // namespace airlock::cli
