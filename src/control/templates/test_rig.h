// The rig, with builds that need no VM.
#pragma once

#include "base/crypto.h"
#include "control/test_rig.h"

namespace airlock {

inline void PrintTo(BuildState state, std::ostream* out) { *out << name_of(state); }

}  // namespace airlock

namespace airlock::control {

// Keeps a disk for a recipe's source and for each of its steps, which are all Run and known by their first
// word. The step "fail" does, and the password "wrong" is.
class FakeEngine {
 public:
  explicit FakeEngine(FakeNode& node) : node_{node} {}

  Task<Result<BuiltRelease>> build(const BuildMeans& means, BuildOrder order) {
    orders.push_back(order);
    cache = &means.cache;
    ++running;
    const Defer leave{[this] { --running; }};
    const recipe::Stage& stage = order.recipe.stages.back();
    std::vector<std::string> words;
    ChosenTemplate parent;
    if (const auto* const image = std::get_if<ImageSource>(&stage.source)) {
      if (image->login && image->login->password == "wrong")
        co_return fail(Code::kUnauthenticated, "wrong password");
      words.push_back(image->reference + registry_version);
    } else {
      CO_TRY(parent, co_await means.templates.resolve(
                         order.tenant, std::get<recipe::OtherTemplate>(stage.source).reference));
    }
    for (const recipe::Step& step : stage.steps) {
      if (const auto* const run = std::get_if<recipe::Run>(&step.action)) words.push_back(run->argv[0]);
    }

    StepCache::Pin disk;
    for (const std::string& word : words) {
      order.log(BuildLine::Level::kInfo, word, "RUN " + word);
      co_await gates[word].pass();
      if (word == "throw") throw std::out_of_range{"a fault"};
      if (word == failing) co_return Failure{{Code::kInvalid, word + " exited with 1", {{"step", word}}}};
      CO_TRY(disk, co_await advance(means, order, disk, word));
    }
    co_await gates["finalize"].pass();
    const std::string digest = sha256(disk->id.text() + std::to_string(order.resources.memory_mib));
    co_return BuiltRelease{.release = {.digest = "sha256:" + digest,
                                       .layer = disk->id,
                                       .resources = order.resources,
                                       .defaults = {.user = "app", .cwd = "/app", .env = {{"A", "b=c"}}},
                                       .startup = order.recipe.startup,
                                       .size_bytes = disk->size_bytes,
                                       .built_at = means.fleet.clock.now()},
                           .hold = disk};
  }

  std::map<std::string, Gate> gates;  // Before each step, and "finalize".
  std::string failing = "fail";
  std::string registry_version;
  std::vector<BuildOrder> orders;  // The `log` of each is good only while it runs.
  size_t running = 0;
  StepCache* cache = nullptr;

 private:
  Task<Result<StepCache::Pin>> advance(const BuildMeans& means, const BuildOrder& order, StepCache::Pin disk,
                                       std::string word) {
    const std::string key = sha256((disk ? disk->id.text() : "") + word);
    const Mutex::Lock turn = co_await means.cache.take_turn(order.tenant, key);
    CO_TRY(StepCache::Pin cached, co_await means.cache.find(order.tenant, key));
    if (cached && !order.recipe.force) co_return cached;
    std::shared_ptr<const SandboxRef> builder{new SandboxRef{SandboxId::random()},
                                              [this, &means](const SandboxRef* life) {
                                                means.chores.spawn(destroy(*life));
                                                delete life;
                                              }};
    node_.held.lives[*builder] = {};
    co_return co_await means.cache.capture(order.tenant, key, std::move(builder),
                                           disk ? std::optional{disk->id} : std::nullopt, {});
  }

  Task<> destroy(SandboxRef life) { std::ignore = co_await node_.destroy(life); }

  FakeNode& node_;
};

struct BuildRig : Rig {
  BuildRig() { options.builds.run = std::bind_front(&FakeEngine::build, &engine); }

  Builds& builds() { return control->builds(); }
  Templates& templates() { return control->templates(); }
  Uploads& uploads() { return control->uploads(); }

  static ImageSource image(std::string reference) { return {.reference = std::move(reference)}; }

  static Recipe steps(std::initializer_list<const char*> words, std::string from = "base") {
    Recipe recipe{.stages = {{.source = recipe::OtherTemplate{std::move(from)}}}};
    for (const char* const word : words)
      recipe.stages[0].steps.push_back({.action = recipe::Run{.argv = {word}}});
    return recipe;
  }

  // For what involves files, which settle() does not wait for.
  void settle_until(const std::function<bool()>& condition) {
    for (int round = 0; round < 10'000 && !condition(); ++round) settle();
    ASSERT_TRUE(condition());
  }

  Build begin_build(std::string name, Recipe recipe, std::vector<std::string> tags = {}) {
    const Build build = must(
        run(builds().submit(ours, {.name = std::move(name), .tags = std::move(tags)}, std::move(recipe))));
    settle();
    return build;
  }

  Operation create_from(ImageSource source) {
    return settled(must(run(sandboxes().create(ours, {.image = std::move(source)}, {}))));
  }

  Build now(const Build& build) { return must(run(builds().get(build.tenant, build.id))); }

  Build ended(const Build& build) {
    settle_until([&] { return now(build).finished(); });
    settle();
    return now(build);
  }

  // Gives the digest, of a build that must succeed. Each is a second after the last.
  std::string build(std::string name, Recipe recipe, std::vector<std::string> tags = {}) {
    clock.advance(1s);
    const Build done = ended(begin_build(std::move(name), std::move(recipe), std::move(tags)));
    EXPECT_EQ(done.state, BuildState::kReady) << done.failure.value_or(BuildFailure{}).message;
    return done.release.value_or("none");
  }

  // Empty if it leads nowhere.
  std::string digest_of(std::string reference) {
    return run(templates().resolve(ours, std::move(reference))).value_or(ChosenTemplate{}).digest;
  }

  std::vector<std::string> log_of(const Build& build) {
    std::vector<std::string> texts;
    while (true) {
      const auto progress = must(run(builds().read_log(ours, build.id, texts.size(), SIZE_MAX, 0s)));
      if (progress.lines.empty()) return texts;
      for (const BuildLine& line : progress.lines) texts.push_back(line.text);
    }
  }

  static std::string detail(const Error& error, std::string_view key) {
    const auto found = std::ranges::find(error.details, key, &Error::Detail::key);
    return found == error.details.end() ? "" : found->value;
  }

  // The jobs that `act` leads to wait in their order, and no caller resumes until all have been given.
  void with_the_store_held_up(const std::function<void()>& act) {
    const auto blocker = store::holding_up_writes(database());
    calls.spawn(write_something());
    loop.settle();
    act();
    loop.settle();
  }

  Task<> write_something() { std::ignore = co_await control->keys().create(theirs, {.name = "a"}); }

  // For more rows than a test could make one call at a time.
  void run_sql(const std::string& sql) const { must(database().run_script(sql.c_str())); }

  FakeEngine engine{node};
};

}  // namespace airlock::control
