// One repository of a registry, by the OCI distribution protocol.
//
// There is no password here. Where the registry wants one, the gateway adds it.
#pragma once

#include <optional>
#include <string>

#include "builder/manifest.h"
#include "builder/web.h"
#include "model/image_ref.h"

namespace airlock::builder {

class Registry final : public Store {
 public:
  // What has been learnt of the repository, and saves requests when it is kept for the next call.
  struct Session {
    std::optional<bool> is_secure;
    std::string token;
  };

  // `session` must outlive this, and this the blobs that it opens.
  Registry(ImageRef image, bool has_login, Transport transport, Session& session)
      : image_{std::move(image)},
        has_login_{has_login},
        transport_{std::move(transport)},
        session_{session} {}

  // Where a login has to go, if the registry asks for one. This reads nothing of the image.
  Result<std::optional<WebUrl>> find_login_url();

  Result<Image> resolve();

  Result<Input> open_manifest(std::string_view digest) override;
  Result<Input> open_blob(std::string_view digest) override;

 private:
  using Headers = std::vector<std::string>;

  struct Answer {
    WebUrl url;  // After redirects.
    Reply reply;
    bool needs_tls = false;  // Because of where the request began.
  };

  // Sent with each request to the origin of `holder`, and with no other.
  struct Token {
    WebUrl holder;
    std::string text;
  };

  WebUrl own_url(std::string_view path) const;
  bool is_own(const Answer& answer) const { return answer.url.has_origin_of(own_url("")); }
  std::string manifest_path() const;

  Result<Answer> get(WebUrl url, const Headers& headers = {}, const std::optional<Token>& token = {},
                     bool needs_tls = false);
  Result<Answer> ask(std::string_view path, const Headers& headers);
  std::optional<Challenge> own_challenge(const Answer& answer);
  Result<WebUrl> token_url(Challenge challenge) const;
  Result<std::string> fetch_token(const Challenge& challenge);
  Result<Answer> ask_with_token(std::string_view path, const Headers& headers);
  Result<Input> open(std::string_view path, std::string_view what);
  Failure explain(Answer answer, std::string_view what, bool speaks_for_the_registry) const;

  ImageRef image_;
  bool has_login_;
  Transport transport_;
  Session& session_;
};

}  // namespace airlock::builder
