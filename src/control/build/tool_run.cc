#include "control/build/tool_run.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "base/id.h"
#include "base/text.h"
#include "model/builder_calls.h"

namespace airlock::control {
namespace {

constexpr Duration kSilenceLimit = 5min;
constexpr size_t kLongestReply = kMiB;
constexpr size_t kKeptWords = 2 * kKiB;
constexpr size_t kInputBatch = 256 * kKiB;  // Each costs a round trip.

// A guest has no say in the others.
constexpr std::array kCodes{Code::kInvalid,  Code::kTooLarge, Code::kUnsupported, Code::kForbidden,
                            Code::kNotFound, Code::kNoSpace,  Code::kExhausted,   Code::kUnavailable};

class Run {
 public:
  static Task<Result<std::shared_ptr<Run>>> start(Workbench& builder, std::vector<std::string> arguments,
                                                  bool has_input, uint64_t most_output) {
    arguments.insert(arguments.begin(), builder_calls::kProgram);
    const agent::ProcessSpec spec{.id = "tool_" + Uuid::random().hex(),
                                  .argv = std::move(arguments),
                                  .user = "0",
                                  .cwd = "/",
                                  .open_input = has_input};
    CO_TRY(agent::Client client, co_await builder.connect());
    CO_TRY(agent::ProcessStream process, co_await client.start(spec));
    co_return std::make_shared<Run>(builder, spec.id, std::move(process), most_output);
  }

  Run(Workbench& builder, std::string id, agent::ProcessStream process, uint64_t most_output)
      : life_{builder.life()},
        clock_{builder.clock()},
        id_{std::move(id)},
        process_{std::move(process)},
        room_{most_output} {}

  agent::ById id() const { return {id_}; }

  // As a ByteSource.
  Task<Result<std::string_view>> read() {
    while (!outcome_) {
      CO_TRY(auto event,
             co_await with_deadline(clock_, kSilenceLimit, "hear from the builder", process_.next()));
      if (const auto* exit = std::get_if<agent::Exit>(&event)) {
        outcome_ = outcome_of_tool(*exit, words_);
        break;
      }
      auto* const output = std::get_if<agent::Output>(&event);
      if (output == nullptr) co_return fail(Code::kUnavailable, "the builder lost some of its output");
      if (output->data.size() > room_)
        co_return fail(Code::kTooLarge, "the builder has more to say than it may");
      room_ -= output->data.size();
      if (output->source == agent::Output::Source::kStdout) co_return piece_ = std::move(output->data);
      words_ += trim(output->data);
      words_.erase(0, words_.size() - std::min(words_.size(), kKeptWords));
    }
    CO_TRY(*outcome_);
    co_return std::string_view{};
  }

  Task<Result<std::string>> read_all() {
    std::string all;
    while (true) {
      CO_TRY(const std::string_view piece, co_await read());
      if (piece.empty()) co_return all;
      all += piece;
    }
  }

 private:
  std::shared_ptr<const SandboxRef> life_;
  Clock& clock_;
  std::string id_;
  agent::ProcessStream process_;
  uint64_t room_;
  std::string piece_;
  std::string words_;
  std::optional<Result<>> outcome_;
};

// Ends only with a failure. A run that stops taking its input will say why itself.
Task<Result<std::string>> feed(Workbench& builder, agent::ById run, const ByteSource& input) {
  CO_TRY(agent::Client client, co_await builder.connect());
  Result<> sent;
  std::string batch;
  for (bool has_more = true; has_more && sent;) {
    CO_TRY(const std::string_view piece, co_await input());
    has_more = !piece.empty();
    batch += piece;
    if (batch.size() >= (has_more ? kInputBatch : 1))
      sent = co_await client.write_input(run, std::exchange(batch, {}));
  }
  if (sent) sent = co_await client.close_input(run);
  if (!sent) {
    co_await builder.clock().sleep(agent::kStepLimit);
    co_return while_doing("send the builder its input", sent.error());
  }
  Notifier never;
  while (true) co_await never.wait();
}

}  // namespace

Result<> outcome_of_tool(const agent::Exit& exit, std::string_view words) {
  if (exit.code == 0) return {};
  if (exit.signal == SIGKILL) return fail(Code::kTooLarge, "the builder ran out of memory; raise memory_mib");
  const std::string said =
      words.empty() ? fmt::format("airlock-builder failed with status {}", exit.code) : printable(words);
  const auto code = std::ranges::find(kCodes, exit.code - builder_calls::kFirstFailure,
                                      [](Code each) { return static_cast<int>(each); });
  if (code == kCodes.end()) return fail(Code::kInvalid, "{}", said);
  return fail(*code, "{}{}", said,
              *code == Code::kNoSpace ? "; the builder's disk is full, so raise disk_mib" : "");
}

Task<Result<std::string>> run_tool(Workbench& builder, std::vector<std::string> arguments, ByteSource input) {
  CO_TRY(const auto run, co_await Run::start(builder, std::move(arguments), input != nullptr, kLongestReply));
  if (!input) co_return co_await run->read_all();
  co_return co_await first_of(run->read_all(), feed(builder, run->id(), input));
}

Task<Result<ByteSource>> stream_from_tool(Workbench& builder, std::vector<std::string> arguments) {
  CO_TRY(const auto run,
         co_await Run::start(builder, std::move(arguments), false, builder_calls::kLargestArchive));
  co_return [run] { return run->read(); };
}

}  // namespace airlock::control
