#include "bench/api_client.h"

namespace airlock::bench {
namespace {

class ApiRoute final : public Route {
 public:
  explicit ApiRoute(ApiClient& api) : api_{api} {}

  Task<Result<>> prepare() override { return api_.connect(); }

  Task<Result<>> create() override {
    CO_TRY(id_, co_await api_.create());
    co_return Result<>{};
  }

  Task<Result<>> destroy() override { return api_.destroy(id_); }
  SandboxId id() const override { return id_; }
  Task<Result<Stopwatch::time_point>> echo() override { return api_.echo(id_); }

  Task<Result<>> upload(const Payload& payload, uint64_t size) override {
    return api_.upload(id_, payload, size);
  }

  Task<Result<>> download(const Payload& payload, uint64_t size) override {
    return api_.download(id_, payload, size);
  }

 private:
  ApiClient& api_;
  SandboxId id_;
};

}  // namespace

std::unique_ptr<Route> make_api_route(ApiClient& api) { return std::make_unique<ApiRoute>(api); }

}  // namespace airlock::bench
