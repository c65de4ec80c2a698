#include "session/ports.h"

#include "session/tether.h"

namespace airlock::session {
namespace {

Task<Result<Visit>> dial(const Pass& pass, Claim place, Claim hold) {
  CO_TRY(auto stream, co_await pass.sandbox->dial_port(pass.port));
  co_return Visit{pass, std::move(stream), std::move(place), std::move(hold)};
}

}  // namespace

Result<> Pass::check() const {
  if (sandbox->record().ingress.visibility_of(port) < needs) {
    return fail(Code::kForbidden, "port {} is no longer open to this client", port);
  }
  return tether ? tether->check() : Result<>{};
}

Visit::Visit(Pass pass, std::unique_ptr<Duplex> stream, Claim place, Claim hold)
    : pass_{std::move(pass)},
      generation_{pass_.sandbox->ref().generation},
      stream_{std::move(stream)},
      place_{std::move(place)},
      hold_{std::move(hold)} {}

// A connection is dropped before its guest is frozen, so that no snapshot has a service waiting on it.
Result<> Visit::check() const {
  TRY(pass_.check());
  if (pass_.sandbox->is_usable() && pass_.sandbox->ref().generation == generation_) return {};
  return fail(Code::kUnavailable, "the connection to port {} has ended, as its sandbox stopped running",
              pass_.port);
}

Task<Result<>> Visit::until_cut() const {
  auto changed = pass_.sandbox->wait_until([this] { return !check(); });
  co_await (pass_.tether ? race(std::move(changed), pass_.tether->wait_until_revoked()) : std::move(changed));
  const Result<> why = check();
  co_return why ? fail(Code::kUnavailable, "the connection to port {} was cut", pass_.port) : why;
}

Task<Result<Visit>> Ports::visit(Pass pass) {
  CO_TRY(pass.check());
  CO_TRY(Claim place, count(pass.sandbox->ref().id));
  if (pass.needs == Visibility::kPublic) {
    CO_TRY(Claim among_strangers, strangers_.add(pass.sandbox->ref().id));
    place = std::make_shared<std::pair<Claim, Claim>>(std::move(place), std::move(among_strangers));
  }
  CO_TRY(Visit visit, co_await dial_when_ready<Visit>(*pass.sandbox, clock_, Use::kAccess,
                                                      std::bind_front(dial, std::cref(pass), place)));
  CO_TRY(visit.check());
  co_return visit;
}

}  // namespace airlock::session
