// What main needs to know of a command. Only for the files that parse options: CLI11 is slow to compile.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <memory>
#include <vector>

#include "cli/client/commands.h"
#include "cli/host/host_commands.h"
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

// A whole number from `least` to `most`. Its help ends with the default, which is the present value.
void add_count(CLI::App& app, const char* names, uint32_t& target, uint32_t least, uint32_t most,
               std::string_view help, const char* shape = "N");

void add_data_dir(CLI::App& app, Arguments& arguments);
CLI::Option* add_json(CLI::App& app, bool& as_json);
void add_quiet_or_json(CLI::App& app, bool& quiet, bool& as_json,
                       const char* quiet_help = "Print only the ids");
void add_master_key(CLI::App& app, std::optional<Path>& file);
void add_disk_reserve(CLI::App& app, HostOptions& host);

// `options`, with the first operand for its verb and the others for its operands.
VerbOptions with_verb(VerbOptions options, const Words& operands);

// --data-dir, or else the default.
Path data_dir_of(const Arguments& arguments);

Result<int> as_status(Result<> outcome);

// Those that --help lists, but for itself.
std::vector<OptionOutline> outline_options(const CLI::App& app);

// Those of `serve`, which are also the keys of the configuration file.
void add_serve_options(CLI::App& app, ServeOptions& serve);

// After a parse: gives each option that was not typed its value in the environment, or else in the file.
Result<> configure(CLI::App& app, const std::optional<Path>& chosen_file);

// The commands that are clients of the API.
std::vector<Subcommand> client_subcommands();
std::vector<Subcommand> team_subcommands();

// Those that act on this machine.
std::vector<Subcommand> host_subcommands();
std::vector<Subcommand> maintenance_subcommands();

}  // namespace airlock::cli
