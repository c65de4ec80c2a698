#include "bench/floor/api_client.h"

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

  Task<Result<>> shell(std::string script) override {
    CO_TRY(co_await api_.shell(id_, std::move(script)));
    co_return Result<>{};
  }

  Task<Result<>> open_port(uint16_t port) override { return api_.open_port(id_, port); }
  Task<Result<http::Client>> visit(uint16_t port) override { return api_.visit(id_, port); }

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
