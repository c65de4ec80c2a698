#include <rapidcheck.h>

#include <sstream>

#include "snapshot/test_rig.h"

namespace airlock::snapshot {
namespace {

constexpr uint64_t kGroupPages = kGroupBytes / kPageBytes;

// A few sandboxes' worth of history, played on a store and on a map.
class History {
 public:
  explicit History(Tuning tuning) : rig_{tuning, 1h} {}

  void step() {
    const int choice = below(20);
    if (choice < 7) return write(choice % 2 == 0 ? live_.disk : live_.memory);
    if (choice < 12 || saved_.empty()) return save();
    const StoredSnapshot name = any_saved();
    if (choice < 14) {
      live_ = must(rig_.load(name));
      RC_ASSERT(live_ == saved_.at(name));
    } else if (choice < 15) {
      readers_.emplace_back(must(rig_.store->open(name)), saved_.at(name));
    } else if (choice < 17) {
      must(rig_.store->remove(name));
      saved_.erase(name);
      RC_ASSERT(rig_.store->open(name).error().code == Code::kNotFound);
    } else if (choice < 19) {
      must(rig_.store->collect());
      if (readers_.empty()) rig_.let_grace_pass();
    } else {
      close_readers();
      rig_.reopen();
    }
  }

  void finish() {
    must(rig_.store->collect());
    close_readers();
    RC_ASSERT(must(rig_.store->list()).size() == saved_.size());
    for (const auto& [name, model] : saved_) {
      RC_ASSERT(must(rig_.load(name)) == model);
      must(rig_.store->remove(name));
      must(rig_.store->collect());
      rig_.let_grace_pass();
    }
    must(rig_.store->collect());
    rig_.let_grace_pass();
    RC_ASSERT(rig_.files() == rig_.files(kKeys));
  }

 private:
  static int below(size_t limit) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, static_cast<int>(limit)));
  }

  StoredSnapshot any_saved() const { return order_.at(alive().at(below(saved_.size()))); }

  // In the order of saving, as ids are random and a seed must replay.
  std::vector<size_t> alive() const {
    std::vector<size_t> indexes;
    for (size_t i = 0; i < order_.size(); ++i) {
      if (saved_.contains(order_[i])) indexes.push_back(i);
    }
    return indexes;
  }

  // Runs that straddle windows and groups: dropped, zeroed, alike or random.
  static void write(Pages& pages) {
    const uint64_t first = (1 + below(3)) * kGroupPages - 30 + below(60);
    const int kind = below(6);
    Pages run = noisy_pages(below(4), first, 1 + below(40));
    for (auto& [number, page] : run) {
      if (kind == 0) {
        pages.erase(number);
      } else {
        pages[number] = kind == 1 ? page_of(0) : kind == 2 ? page_of('x') : std::move(page);
      }
    }
  }

  void save() {
    const StoredSnapshot name = new_name({below(5) == 0 ? "other" : "usual"});
    std::optional<SnapshotId> like;  // Perhaps removed, or another tenant's.
    if (!order_.empty()) like = order_.at(below(2) == 0 ? order_.size() - 1 : below(order_.size())).id;
    live_.device_state = noise(order_.size(), below(50));
    const uint64_t before = rig_.bytes(kPacks) + rig_.bytes(kManifests);
    const SnapshotSize size = must(rig_.save(name, live_, like));
    RC_ASSERT(size.stored_bytes == rig_.bytes(kPacks) + rig_.bytes(kManifests) - before);
    Model& model = saved_[name] = live_;
    std::erase_if(model.disk, [](const auto& entry) { return is_zeros(entry.second); });
    RC_ASSERT(size.logical_bytes ==
              (model.disk.size() + model.memory.size()) * kPageBytes + model.device_state.size());
    order_.push_back(name);
  }

  void close_readers() {
    for (const auto& [reader, model] : readers_) RC_ASSERT(must(read_model(*reader)) == model);
    readers_.clear();
  }

  Rig rig_;
  Model live_;
  std::vector<StoredSnapshot> order_;
  std::map<StoredSnapshot, Model> saved_;
  std::vector<std::pair<std::unique_ptr<Reader>, Model>> readers_;
};

TEST(SnapshotStore, AlwaysAgreesWithAPlainModel) {
  const auto play = [] {
    History history{{.pack_bytes = *rc::gen::element<size_t>(70 * kKiB, 300 * kKiB),
                     .round_windows = *rc::gen::element<size_t>(1, 8, 1000)}};
    for (int step = 0; step < 40; ++step) history.step();
    history.finish();
  };
  // A history has dozens of syncs, so this plays a tenth as many as RC_PARAMS asks for.
  rc::detail::TestParams params = rc::detail::configuration().testParams;
  params.maxSuccess = (params.maxSuccess + 9) / 10;
  const rc::detail::TestResult result = rc::detail::checkTestable(play, rc::detail::TestMetadata{}, params);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
}

}  // namespace
}  // namespace airlock::snapshot
