#include "api/api.h"

#include "api/native/dispatcher.h"
#include "api/native/errors.h"

namespace airlock::api {

Api::Api(control::Control& control, session::Sessions& sessions, Clock& clock, Workers& workers)
    : native_{std::make_unique<native::Dispatcher>(control, sessions, clock, workers)} {}

Api::~Api() = default;

Task<Result<>> Api::handle(http::Exchange& exchange) { return native_->handle(exchange); }

void Api::end_streams() { native_->end_streams(); }

http::Response Api::refuse(int status, const Error& error) { return native::refusal(status, error); }

}  // namespace airlock::api
