// A session's frames on their way to one client, over either transport.
#pragma once

#include <functional>

#include "api/native/call.h"
#include "api/native/frames.h"

namespace airlock::api::native {

class Feed {
 public:
  using Send = std::function<Task<Result<>>(Frame)>;

  // Attaches, after the request's Last-Event-ID if it has one. This starts a process that has not started.
  static Task<Result<Feed>> open(Call& call, Session session, bool interactive);

  // Sends every frame from `attached` on, but for `closed`, whose reason it gives. Fails only if `send` does.
  Task<Result<std::string_view>> run(Send send);

  SessionKind kind() const { return narrator_.kind(); }
  session::Attachment& attachment() { return *attachment_; }

 private:
  Task<Result<session::Event>> next();

  Feed(Services& services, std::unique_ptr<session::Attachment> attachment, Narrator narrator, Frame attached)
      : services_{services},
        attachment_{std::move(attachment)},
        narrator_{std::move(narrator)},
        attached_{std::move(attached)} {}

  Services& services_;
  std::unique_ptr<session::Attachment> attachment_;
  Narrator narrator_;
  Frame attached_;
};

}  // namespace airlock::api::native
