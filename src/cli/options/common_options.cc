// What the commands' options have in common.
#include "cli/data_dir.h"
#include "cli/options/subcommand.h"

namespace airlock::cli {

void add_count(CLI::App& app, const char* names, uint32_t& target, uint32_t least, uint32_t most,
               std::string_view help, const char* shape) {
  app.add_option(names, target, fmt::format("{} [{}]", help, target))
      ->check(CLI::Range(least, most).description(""))
      ->type_name(shape);
}

void add_data_dir(CLI::App& app, Arguments& arguments) {
  add_value(app, "--data-dir", arguments.data_dir, "DIR",
            "The server's directory [$AIRLOCK_DATA_DIR, or /var/lib/airlock]")
      ->check([](const std::string& text) { return text.empty() ? "cannot be empty" : ""; });
}

CLI::Option* add_json(CLI::App& app, bool& as_json) {
  return app.add_flag("--json", as_json, "Print JSON, for scripts");
}

void add_quiet_or_json(CLI::App& app, bool& quiet, bool& as_json, const char* quiet_help) {
  CLI::Option* const flag = app.add_flag("-q,--quiet", quiet, quiet_help);
  add_json(app, as_json)->excludes(flag);
}

void add_master_key(CLI::App& app, std::optional<Path>& file) {
  add_value(app, "--master-key", file, "FILE", "The key for snapshots [the data directory's]");
}

void add_disk_reserve(CLI::App& app, HostOptions& host) {
  add_count(app, "--disk-reserve", host.disk_reserve_mib, 0, 1'000'000,
            "MiB of the host's disk to keep free");
}

VerbOptions with_verb(VerbOptions options, const Words& operands) {
  options.verb = operands.front();
  options.operands.assign(operands.begin() + 1, operands.end());
  return options;
}

Path data_dir_of(const Arguments& arguments) { return arguments.data_dir.value_or(default_data_dir()); }

Result<int> as_status(Result<> outcome) {
  TRY(std::move(outcome));
  return 0;
}

std::vector<OptionOutline> outline_options(const CLI::App& app) {
  std::vector<OptionOutline> outlines;
  for (const CLI::Option* const option : app.get_options()) {
    if (option->get_group().empty() || option == app.get_help_ptr()) continue;
    const std::string shape =
        option->get_option_text().empty() ? option->get_type_name() : option->get_option_text();
    const std::string usual = option->get_default_str();
    outlines.push_back({.name = option->get_lnames().front(),
                        .letter = option->get_snames().empty() ? "" : option->get_snames().front(),
                        .shape = option->get_items_expected_max() > 0 ? shape : "",
                        .help = option->get_description() + (usual.empty() ? "" : " [" + usual + "]"),
                        .repeats = option->get_expected_max() > 1});
  }
  return outlines;
}

}  // namespace airlock::cli
