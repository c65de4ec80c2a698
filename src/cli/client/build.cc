// template build: the uploads, the request, and the log until the build ends or is interrupted.
#include "api/native/recipe_json.h"
#include "base/text.h"
#include "cli/client/build_flags.h"
#include "cli/client/builds.h"
#include "cli/client/policy_flags.h"
#include "cli/client/rate_limit.h"
#include "cli/client/sandboxes.h"
#include "cli/console.h"
#include "cli/text_formats.h"

namespace airlock::cli {
namespace {

constexpr Duration kCancelTime = 30s;

Task<Result<>> send_if_missing(ApiClient& api, const dockerfile::Upload& upload) {
  const std::string path = "/v1/uploads/" + http::escape(upload.key);
  CO_TRY(const bool is_there, co_await api.exists(path));
  if (is_there) co_return Result<>{};
  const std::string step = upload.label.empty() ? "" : fmt::format("[{}] ", printable(upload.label));
  CO_TRY(co_await write_errors(fmt::format("{}Uploading {}\n", step, format_bytes(upload.size))));
  Workers disk{1};
  const dockerfile::Reader read = upload.open();
  co_return co_await upload_within_rate(api, path, upload.size, [&] { return disk.run(std::cref(read)); });
}

Task<Result<json::value>> prepare_request(ApiClient& api, Submission submission,
                                          const BuildOptions& options) {
  if (options.from_snapshot) {
    CO_TRY(const std::string id, co_await find_snapshot(api, *options.from_snapshot));
    CO_TRY(submission.plan.recipe.stages.front().source, SnapshotId::parse(id));
  }
  CO_TRY(co_await provide_secrets(api, options.policy));
  for (const dockerfile::Upload& upload : submission.plan.uploads)
    CO_TRY(co_await send_if_missing(api, upload));
  CO_TRY(json::value body, parse_json(api::native::recipe_json(submission.plan.recipe).text()));
  body.as_object().insert(submission.fields.begin(), submission.fields.end());
  co_return body;
}

// Gives the exit status for the signal, whether or not the server has answered.
Task<Result<int>> cancel(ApiClient& api, Interrupts& interrupts, std::string id) {
  const auto build =
      co_await unless(interrupts.wait_and_allow_a_moment(), api.call("POST", build_path(id) + ":cancel"));
  complain(build && *build ? describe_end(**build)
                           : "the build may go on; end it with: airlock template cancel " + id);
  co_return co_await interrupts.wait();
}

Task<Result<int>> submit_and_follow(ApiClient& api, Submission submission, const BuildOptions& options) {
  CO_TRY(json::value request, co_await prepare_request(api, std::move(submission), options));
  Interrupts interrupts{co_await boost::asio::this_coro::executor, api.clock(), kCancelTime};
  const auto queued = co_await unless(interrupts.wait_and_allow_a_moment(),
                                      api.call("POST", "/v1/builds", std::move(request)));
  if (!queued) co_return co_await interrupts.wait();
  if (!*queued) co_return Failure{queued->error()};

  const std::string id = text_of(field(**queued, "id"));
  const auto ended = co_await unless(interrupts.wait(), finish_build(api, id));
  // Ctrl-C also ends the reader of a pipe, and then the write may fail first.
  if (!ended || (!*ended && interrupts.first() != 0)) co_return co_await cancel(api, interrupts, id);
  CO_TRY(const json::value build, Result<json::value>{*ended});
  const std::string release = text_of(field(build, "name")) + '@' + text_of(field(build, "digest"));
  co_return co_await print(options.as_json ? format_json(build) : printable(release) + '\n');
}

}  // namespace

Result<int> build_template(const DataDirFlag& data_dir, const BuildOptions& options) {
  TRY(find_remote(data_dir));  // Before a large context is read.
  TRY(Submission submission, describe_build(options));
  for (const std::string& warning : submission.plan.warnings) complain(warning);
  return with_api(data_dir,
                  [&](ApiClient& api) { return submit_and_follow(api, std::move(submission), options); });
}

}  // namespace airlock::cli
