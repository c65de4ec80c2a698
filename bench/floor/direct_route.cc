#include "agent/client.h"
#include "bench/floor/route.h"

namespace airlock::bench {
namespace {

class DirectRoute final : public Route {
 public:
  DirectRoute(node::LocalNode& node, Clock& clock, Path disk)
      : node_{node}, clock_{clock}, disk_{std::move(disk)} {}

  Task<Result<>> prepare() override {
    CO_TRY(base_, co_await node_.bases().get({.size = kDefaultResources}));
    CO_TRY(state_, read_file(base_->state()));
    CO_TRY(remove_tree(disk_));
    co_return copy_sparse(base_->disk(), disk_, vmm::kVmWritable);
  }

  Task<Result<>> create() override {
    const node::Context& context = node_.context();
    id_ = SandboxId::random();
    vmm::Snapshot from{.build = context.vmm.identity().build, .state = state_, .memory = base_->memory()};
    CO_TRY(vm_,
           co_await context.vmm.restore(
               context.machine({.id = id_}, context.describe(kDefaultResources), disk_), std::move(from)));
    co_return Result<>{};
  }

  SandboxId id() const override { return id_; }

  Task<Result<>> destroy() override {
    co_await vm_->stop();
    vm_.reset();
    co_return remove_tree(disk_);
  }

  Task<Result<Stopwatch::time_point>> echo() override {
    CO_TRY(agent::Client agent, co_await connect());
    const agent::ProcessSpec spec{.id = std::to_string(++commands_), .argv = {"echo", "hi"}};
    CO_TRY(agent::ProcessStream process, co_await agent.start(spec));
    CO_TRY(const agent::ProcessEvent first, co_await process.next());
    const Stopwatch::time_point first_at = Stopwatch::now();
    const auto* const output = std::get_if<agent::Output>(&first);
    if (output == nullptr || output->data != "hi\n") co_return fail(Code::kInternal, "echo did not say hi");
    CO_TRY(const agent::ProcessEvent last, co_await process.next());
    if (!std::holds_alternative<agent::Exit>(last)) co_return fail(Code::kInternal, "echo did not exit");
    co_return first_at;
  }

  Task<Result<>> shell(std::string script) override {
    CO_TRY(agent::Client agent, co_await connect());
    const agent::ProcessSpec spec{.id = std::to_string(++commands_), .argv = {"sh", "-c", script}};
    CO_TRY(agent::ProcessStream process, co_await agent.start(spec));
    CO_TRY(const agent::ProcessEvent event, co_await process.next());
    const auto* const exit = std::get_if<agent::Exit>(&event);
    co_return exit != nullptr && exit->code == 0 ? Result<>{} : fail(Code::kInternal, "{} failed", script);
  }

  Task<Result<>> open_port(uint16_t) override { co_return Result<>{}; }

  Task<Result<http::Client>> visit(uint16_t port) override {
    CO_TRY(auto stream, co_await vm_->dial_port(port));
    co_return http::Client{clock_, std::move(stream), "guest", 1min};
  }

  Task<Result<>> upload(const Payload& payload, uint64_t size) override {
    CO_TRY(agent::Client agent, co_await connect());
    CO_TRY(agent::FileWriter file, co_await agent.write_file({.path = std::string{kGuestFile}}));
    for (uint64_t sent = 0; sent < size;) {
      const std::string_view piece = payload.piece(sent, size);
      CO_TRY(co_await file.write(piece));
      sent += piece.size();
    }
    CO_TRY(co_await file.commit());
    co_return Result<>{};
  }

  Task<Result<>> download(const Payload& payload, uint64_t size) override {
    CO_TRY(agent::Client agent, co_await connect());
    CO_TRY(agent::FileReader file, co_await agent.read_file({.path = std::string{kGuestFile}}));
    co_return co_await payload.check([&] { return file.read(); }, size);
  }

 private:
  Task<Result<agent::Client>> connect() {
    CO_TRY(auto stream, co_await vm_->dial());
    co_return agent::Client{std::move(stream), clock_};
  }

  node::LocalNode& node_;
  Clock& clock_;
  Path disk_;
  std::shared_ptr<const node::Base> base_;
  std::string state_;
  SandboxId id_;
  std::unique_ptr<vmm::Vm> vm_;
  uint64_t commands_ = 0;
};

}  // namespace

std::unique_ptr<Route> make_direct_route(node::LocalNode& node, Clock& clock, Path disk) {
  return std::make_unique<DirectRoute>(node, clock, std::move(disk));
}

}  // namespace airlock::bench
