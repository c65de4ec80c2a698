// How the environment and the configuration file fill in the options that were not typed.
#include "cli/console.h"
#include "cli/options/settings.h"
#include "cli/options/subcommand.h"

namespace airlock::cli {
namespace {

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

Result<> configure(CLI::App& app, const std::optional<Path>& chosen_file) {
  ServeOptions unused_options;
  Arguments unused_arguments;
  CLI::App server;
  add_serve_options(server, unused_options);
  add_data_dir(server, unused_arguments);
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

}  // namespace airlock::cli
