// What each kind of step does.
#include <fmt/ranges.h>

#include <csignal>

#include "control/build/lines.h"
#include "control/build/stage.h"
#include "model/variables.h"

namespace airlock::control {
namespace {

constexpr std::string_view kUsualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
constexpr size_t kLongestPath = 4096;
constexpr size_t kLongestUser = 256;
constexpr size_t kMostSourceBytes = 512 * kKiB;  // Of one copy.
constexpr size_t kMostExpansions = 4096;         // Of the words of a build that have variables.
constexpr size_t kMostVariables = 512;
constexpr size_t kMostVariableBytes = 256 * kKiB;

Result<> check_size(const Environment& variables) {
  if (variables.size() <= kMostVariables && to_text({.env = variables}).size() <= kMostVariableBytes)
    return {};
  return fail(Code::kTooLarge, "a stage may have {} variables, of {} KiB in all", kMostVariables,
              kMostVariableBytes / kKiB);
}

// Passes on the output, and gives the last line of it with the exit.
Task<Result<std::pair<agent::Exit, std::string>>> follow(agent::ProcessStream& process,
                                                         std::function<void(std::string)> log) {
  std::string last;
  const auto take = [&](std::string line) { log(last = std::move(line)); };
  Lines output{take};
  Lines errors{take};
  while (true) {
    CO_TRY(const agent::ProcessEvent event, co_await process.next());
    if (const auto* const piece = std::get_if<agent::Output>(&event)) {
      (piece->source == agent::Output::Source::kStderr ? errors : output).add(piece->data);
    } else if (const auto* const exit = std::get_if<agent::Exit>(&event)) {
      output.flush();
      errors.flush();
      co_return std::pair{*exit, last};
    }
  }
}

std::string describe(const agent::Exit& exit) {
  if (exit.signal == 0) return fmt::format("exit status {}", exit.code);
  return fmt::format("killed by signal {}{}", exit.signal,
                     exit.signal == SIGKILL ? ", perhaps for want of memory" : "");
}

Task<Result<>> copy_in(Trail& trail, CopyOrder order, Task<Result<ByteSource>> opening) {
  CO_TRY(Tool* const tool, co_await trail.tool());
  CO_TRY(ByteSource archive, co_await std::move(opening));
  co_return co_await tool->copy_in(std::move(order), std::move(archive));
}

Task<Result<ByteSource>> copy_out(Trail& trail, std::vector<std::string> sources) {
  CO_TRY(Tool* const tool, co_await trail.tool());
  co_return co_await tool->copy_out(std::move(sources));
}

Task<Result<RunDefaults>> make_directory(Trail& trail, std::string path, std::string user) {
  CO_TRY(Tool* const tool, co_await trail.tool());
  CO_TRY(std::string made, co_await tool->make_directory(std::move(path), std::move(user)));
  co_return RunDefaults{.cwd = std::move(made)};
}

bool lacks_directory(const Error& error) {
  return std::ranges::find(error.details, Error::Detail{"reason", "bad_directory"}) != error.details.end();
}

Task<Result<>> make_account(Trail& trail, std::string name) {
  CO_TRY(Tool* const tool, co_await trail.tool());
  co_return co_await tool->add_account(std::move(name));
}

}  // namespace

std::string Stage::user() const { return defaults_.user.empty() ? "user" : defaults_.user; }

Environment Stage::variables() const {
  Environment all = defaults_.env;
  all.merge(Environment{arguments_});
  return all;
}

// A command finds PATH and HOME set, so a word does too. One word can take milliseconds, and so the rest of
// the server gets its turn after each.
Task<Result<std::string>> Stage::expand(std::string_view word, size_t longest) {
  Environment all;
  if (word.contains('$')) {
    if (++site_.expansions > kMostExpansions) {
      co_return fail(Code::kTooLarge, "a build may have {} words with variables in them", kMostExpansions);
    }
    co_await site_.means.fleet.clock.sleep(0s);
    all = variables();
    const std::string name = user().substr(0, user().find(':'));
    all.emplace("PATH", kUsualPath);
    all.emplace("HOME", name == "root" || name == "0" ? "/root" : "/home/" + name);
  }
  CO_TRY(std::string text, expand_variables(word, all));
  if (text.size() > longest) co_return fail(Code::kTooLarge, "it expands to more than {} bytes", longest);
  co_return text;
}

Task<Result<std::string>> Stage::expand_path(std::string_view word) {
  CO_TRY(const std::string path, co_await expand(word, kLongestPath));
  if (path.empty()) co_return fail(Code::kInvalid, "{} expands to nothing", word);
  if (path.starts_with('/') || path.starts_with("~/")) co_return path;
  const std::string directory = defaults_.cwd.empty() ? "~" : defaults_.cwd;
  co_return fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", path == "." ? "" : path);
}

Task<Result<>> Stage::take(const recipe::Run& run) {
  const RunDefaults context{
      .user = run.user.empty() ? defaults_.user : run.user, .cwd = defaults_.cwd, .env = variables()};
  const agent::ProcessSpec command{.id = "step_" + Uuid::random().hex(),
                                   .argv = run.argv,
                                   .user = context.user,
                                   .cwd = context.cwd,
                                   .env = context.env};
  CO_TRY(co_await advance({"run", digest_of(run.argv), to_text(context)}, [&] { return execute(command); }));
  co_return Result<>{};
}

// What a command leaves running is killed, since a step that comes from the cache could not bring it back.
Task<Result<RunDefaults>> Stage::execute(agent::ProcessSpec command) {
  const agent::ById id{command.id};
  CO_TRY(Workbench* const builder, co_await trail_->builder());
  CO_TRY(co_await builder->set_policy(site_.policy));
  CO_TRY(agent::Client starter, co_await builder->connect());
  auto process = co_await starter.start(command);
  // An image may name a directory that it does not have. Docker makes that too.
  if (!process && lacks_directory(process.error())) {
    CO_TRY(co_await make_directory(*trail_, command.cwd, "0"));
    process = co_await starter.start(std::move(command));
  }
  if (!process) co_return Failure{process.error()};
  CO_TRY(const auto ended,
         co_await follow(*process, std::bind_front(&Stage::note, this, BuildLine::Level::kOutput)));
  CO_TRY(agent::Client killer, co_await builder->connect());
  CO_TRY(co_await killer.signal(id, SIGKILL, agent::SignalScope::kTree));

  const std::vector<std::string> refusals = co_await builder->take_refusals();
  for (const std::string& refusal : refusals) note(BuildLine::Level::kWarning, "Network: " + refusal);
  const auto& [exit, last_line] = ended;
  if (exit.code == 0) co_return RunDefaults{};
  std::string why = describe(exit);
  if (!last_line.empty()) why += ": " + last_line;
  if (!refusals.empty())
    why += fmt::format("; under the build's network policy, {}", fmt::join(refusals, ", "));
  co_return fail(Code::kInvalid, "{}", why);
}

Task<Result<>> Stage::take(const recipe::Copy& copy) {
  CopyOrder order{.user = user(), .mode = copy.mode, .unpacks_archives = copy.unpacks_archives};
  size_t source_bytes = 0;
  for (const std::string& word : copy.sources) {
    CO_TRY(order.sources.emplace_back(), co_await expand(word, kLongestPath));
    source_bytes += order.sources.back().size();
    if (source_bytes > kMostSourceBytes) {
      co_return fail(Code::kTooLarge, "its sources' names may have {} KiB in all", kMostSourceBytes / kKiB);
    }
  }
  CO_TRY(order.destination, co_await expand_path(copy.destination));
  CO_TRY(order.owner, co_await expand(copy.owner, kLongestUser));

  const auto* const upload = std::get_if<recipe::FromUpload>(&copy.from);
  Stage* const stage =
      upload != nullptr ? nullptr : site_.stages.at(std::get<recipe::EarlierStage>(copy.from).index).get();
  if (stage != nullptr) rest_others(stage);
  if (stage == nullptr && order.owner.empty()) order.owner = order.user;
  const auto open = [&] {
    return upload != nullptr ? site_.means.uploads.open(site_.order.tenant, upload->upload)
                             : copy_out(*stage->trail_, order.sources);
  };
  CO_TRY(co_await advance(
      {"copy", upload != nullptr ? "upload " + upload->upload : stage->trail_->state().identity,
       digest_of(order.sources), order.destination, order.user, order.owner,
       order.mode ? std::to_string(*order.mode) : "", order.unpacks_archives ? "unpack" : ""},
      [&] { return with_no_findings(copy_in(*trail_, order, open())); }));
  co_return Result<>{};
}

Task<Result<>> Stage::take(const recipe::SetEnv& set) {
  Environment changed = defaults_.env;
  for (const auto& [name, word] : set.words) {
    CO_TRY(changed[name], co_await expand(word, kLongestExpansion));
    if (word.contains('$')) CO_TRY(check_size(changed));  // Any other is no longer than it was in the recipe.
  }
  defaults_.env = std::move(changed);
  co_return check_size(variables());
}

Task<Result<>> Stage::take(const recipe::SetArgument& set) {
  CO_TRY(std::string value, co_await expand(set.word, kLongestExpansion));
  arguments_[set.name] = std::move(value);
  co_return check_size(variables());
}

Task<Result<>> Stage::take(const recipe::SetDirectory& set) {
  CO_TRY(const std::string path, co_await expand_path(set.word));
  if (path == "/") {
    defaults_.cwd = path;
  } else {
    CO_TRY(const StepCache::Pin disk, co_await advance({"directory", path, user()}, [&] {
             return make_directory(*trail_, path, user());
           }));
    defaults_.cwd = disk->defaults.cwd;
  }
  image_named_no_directory_ = false;
  co_return Result<>{};
}

Task<Result<>> Stage::add_account(std::string name) {
  if (name == "root") co_return Result<>{};
  CO_TRY(co_await advance({"account", name}, [&] { return with_no_findings(make_account(*trail_, name)); }));
  co_return Result<>{};
}

Task<Result<>> Stage::take(const recipe::SetUser& set) {
  CO_TRY(std::string name, co_await expand(set.word, kLongestUser));
  if (name.empty()) co_return fail(Code::kInvalid, "{} expands to nothing", set.word);
  if (set.creates) CO_TRY(co_await add_account(name.substr(0, name.find(':'))));
  defaults_.user = std::move(name);
  image_named_no_user_ = false;
  co_return Result<>{};
}

Task<Result<>> Stage::take(const recipe::OfferUser& offer) {
  CO_TRY(co_await add_account(offer.name));
  if (!std::exchange(image_named_no_user_, false)) co_return Result<>{};
  defaults_.user = offer.name;
  if (image_named_no_directory_) defaults_.cwd.clear();
  co_return Result<>{};
}

}  // namespace airlock::control
