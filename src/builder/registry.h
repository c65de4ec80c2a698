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

  // `has_login` only chooses the words of errors. `session` must outlive this.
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
  struct Answer {
    WebUrl url;  // After redirects.
    Reply reply;
  };

  WebUrl own_url(std::string_view path) const;
  std::string_view reference() const { return image_.digest.empty() ? image_.tag : image_.digest; }

  Result<Answer> ask(std::string_view path);
  Result<Answer> get(WebUrl url, bool is_the_registrys);
  std::optional<Challenge> challenge_in(const Answer& answer) const;
  Result<WebUrl> token_url(Challenge challenge) const;
  Result<std::string> fetch_token(const Challenge& challenge);
  Result<Input> open(std::string_view path, std::string_view what);
  Failure explain(Answer answer, std::string_view what) const;

  ImageRef image_;
  bool has_login_;
  Transport transport_;
  Session& session_;
};

}  // namespace airlock::builder
