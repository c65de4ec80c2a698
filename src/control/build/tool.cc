#include "control/build/tool.h"

#include <utility>

#include "base/text.h"
#include "control/build/tool_access.h"
#include "control/build/tool_replies.h"
#include "control/build/tool_run.h"
#include "model/builder_calls.h"
#include "model/checks.h"

namespace airlock::control {
namespace {

using Words = std::vector<std::string>;

constexpr size_t kLongestPath = 4095;

std::string flag(bool is_set) { return is_set ? "yes" : ""; }

Words followed_by(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

Task<Result<>> run_for_effect(Workbench& builder, Words arguments, ByteSource input = {}) {
  CO_TRY(co_await run_tool(builder, std::move(arguments), std::move(input)));
  co_return Result<>{};
}

Task<Result<std::string_view>> take_all(std::string_view& rest) { co_return std::exchange(rest, {}); }

}  // namespace

Task<Result<Tool>> Tool::install(Workbench& builder, std::string_view program) {
  CO_TRY(agent::Client client, co_await builder.connect());
  CO_TRY(agent::FileWriter file,
         co_await client.write_file({.path = builder_calls::kProgram, .user = "0"}, {.mode = 0700}));
  CO_TRY(co_await file.write(program));
  CO_TRY(co_await file.commit());
  co_return Tool{builder};
}

Task<Result<>> Tool::allow_pull(const ImageRef& image, const std::optional<RegistryLogin>& login,
                                std::string_view login_url) {
  std::vector<egress::Credential> credentials;
  if (login && !login_url.empty()) {
    CO_TRY(egress::Credential credential, credential_for(image, *login, login_url));
    credentials.push_back(std::move(credential));
  }
  co_return co_await builder_->set_policy(std::make_shared<const egress::Document>(pull_policy()),
                                          std::move(credentials));
}

Task<Result<ResolvedImage>> Tool::resolve(ImageSource image) {
  CO_TRY(const ImageRef reference, ImageRef::parse(image.reference));
  CO_TRY(co_await allow_pull(reference, std::nullopt, ""));
  std::string login_url;
  if (image.login) {
    CO_TRY(login_url, co_await run_tool(*builder_, {"find-login", reference.text()}));
    CO_TRY(co_await allow_pull(reference, image.login, login_url));
  }
  const Words call{"resolve", reference.text(), flag(image.login.has_value())};
  CO_TRY(const std::string reply, co_await run_tool(*builder_, call));
  co_return read_image(reply, login_url);
}

Task<Result<>> Tool::add_layer(ImageSource image, ResolvedImage::Layer layer) {
  CO_TRY(const ImageRef reference, ImageRef::parse(image.reference));
  CO_TRY(co_await allow_pull(reference, image.login, layer.login_url));
  const Words call{"add-layer", reference.text(), flag(image.login.has_value()), layer.digest,
                   std::to_string(layer.size_bytes)};
  co_return co_await run_for_effect(*builder_, call);
}

Task<Result<RunDefaults>> Tool::add_archive(ByteSource archive) {
  CO_TRY(const std::string reply, co_await run_tool(*builder_, {"add-archive"}, std::move(archive)));
  co_return read_defaults(reply);
}

Task<Result<>> Tool::adopt_image() { return run_for_effect(*builder_, {"adopt-image"}); }

Task<Result<>> Tool::copy_in(CopyOrder order, ByteSource archive) {
  const Words call{"copy-in",
                   order.destination,
                   order.user,
                   order.owner,
                   order.mode ? std::to_string(*order.mode) : "",
                   flag(order.unpacks_archives)};
  return run_for_effect(*builder_, followed_by(call, order.sources), std::move(archive));
}

Task<Result<ByteSource>> Tool::copy_out(std::vector<std::string> sources) {
  return stream_from_tool(*builder_, followed_by({"copy-out"}, sources));
}

Task<Result<ByteSource>> Tool::export_changes() { return stream_from_tool(*builder_, {"export-changes"}); }

Task<Result<>> Tool::import_changes(ByteSource changes) {
  return run_for_effect(*builder_, {"import-changes"}, std::move(changes));
}

Task<Result<>> Tool::add_account(std::string name) {
  return run_for_effect(*builder_, {"add-account", std::move(name)});
}

Task<Result<std::string>> Tool::make_directory(std::string path, std::string user) {
  const Words call{"make-directory", std::move(path), std::move(user)};
  CO_TRY(std::string made, co_await run_tool(*builder_, call));
  if (!made.starts_with('/') || !check_text("", made, kLongestPath) || to_valid_utf8(made) != made) {
    co_return fail(Code::kInvalid, "the directory's path must be UTF-8, of at most {} bytes", kLongestPath);
  }
  co_return made;
}

Task<Result<>> Tool::seal(RunDefaults defaults) {
  const std::string text = to_text(defaults);
  std::string_view rest = text;
  co_return co_await run_for_effect(*builder_, {"seal"}, [&] { return take_all(rest); });
}

}  // namespace airlock::control
