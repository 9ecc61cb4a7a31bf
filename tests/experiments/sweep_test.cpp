#include "cxrsev/experiments/sweep/sweep.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/experiments/sweep/trial_sorter.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

Trial create_finished_trial(const std::vector<double>& accuracies, double gflops) {
  TrainResult result;
  for (const double accuracy : accuracies) result.history.add_epoch({{"val_accuracy", accuracy}, {"val_loss", gflops}});
  result.card.gflops = gflops;
  Trial trial;
  trial.config.train.select_by = "accuracy";
  trial.result = result;
  trial.status = TrialStatus::finished;
  return trial;
}

TEST(Sweep, SelectsByBestThenFinalAccuracyThenFlops) {
  std::vector<Trial> trials{Trial()};
  EXPECT_EQ(select_best_trial(trials), std::nullopt);
  for (const Trial& better_trial : {create_finished_trial({0.8, 0.8}, 1), create_finished_trial({0.9, 0.5}, 9),
                                    create_finished_trial({0.9, 0.6}, 9), create_finished_trial({0.9, 0.6}, 8)}) {
    trials.push_back(better_trial);
    EXPECT_EQ(select_best_trial(trials), trials.size() - 1);
  }
  trials.push_back(trials.back());
  EXPECT_EQ(select_best_trial(trials), trials.size() - 2);
}

TEST(Sweep, PaperBestConfigsMatchTrials6And5And11) {
  for (const auto& [task, trial_number] : {std::pair{"tier1", 6}, {"tier2", 5}, {"tier3", 11}, {"binary", 11}}) {
    const auto load_paper_config = [&](const char* file_prefix) {
      return load_config(get_source_path(fmt::format("configs/rsna/paper/{}-{}.json", file_prefix, task)));
    };
    const Sweep sweep = plan_sweep(load_paper_config("sweep"));
    ASSERT_EQ(sweep.trials.size(), 24);
    EXPECT_EQ(config_to_json(sweep.trials[trial_number - 1].config, "/"),
              config_to_json(load_paper_config("winner"), "/"))
        << task;
  }
}

TEST(Sweep, PruningIgnoresLaterEpochsAndBreaksTiesByLoss) {
  std::vector trials{create_finished_trial({0.5, 0.6, 1}, 1), create_finished_trial({0.7, 0.7}, 2),
                     create_finished_trial({0.7, 0.7}, 1), create_finished_trial({0.9, 0.1}, 3)};
  for (Trial& trial : trials) trial.status = TrialStatus::paused;
  prune_trials(trials, 2, 2);
  for (size_t i = 0; i < 4; ++i) EXPECT_EQ(trials[i].status, i < 2 ? TrialStatus::pruned : TrialStatus::paused);
  EXPECT_EQ(select_best_trial(trials), std::nullopt);
}

TEST(Sweep, FastSweepsApplyHalvingToPaperGrids) {
  using Rounds = std::vector<std::pair<size_t, int>>;
  const auto list_rounds = [](const Sweep& sweep) {
    Rounds rounds;
    for (const SweepRound& round : sweep.rounds)
      rounds.emplace_back(round.trial_count, round.pause_after_epoch.value_or(0));
    return rounds;
  };
  for (const char* task : {"tier1", "tier2", "tier3", "binary"}) {
    const auto plan_rsna_sweep = [&](const char* preset, const Strings& overrides) {
      return plan_sweep(
          load_config(get_source_path(fmt::format("configs/rsna/{}/sweep-{}.json", preset, task)), overrides));
    };
    EXPECT_EQ(list_rounds(plan_rsna_sweep("paper", {})), (Rounds{{24, 0}}));
    EXPECT_EQ(list_rounds(plan_rsna_sweep("fast", {})), (Rounds{{24, 6}, {8, 17}, {3, 0}}));
    EXPECT_EQ(list_rounds(plan_rsna_sweep("fast", {"train.epochs=2"})), (Rounds{{24, 1}, {8, 0}}));
    EXPECT_EQ(list_rounds(plan_rsna_sweep("fast", {"train.epochs=1"})), (Rounds{{24, 0}}));
    EXPECT_EQ(config_to_json(plan_rsna_sweep("fast", {}).trials[5].config, "/"),
              config_to_json(plan_rsna_sweep("paper", {}).trials[5].config, "/"));
  }
}

TEST(Sweep, RejectsInvalidGridBeforeTraining) {
  const auto capture_grid_error = [](const std::string& grid) {
    const fs::path config_file = get_source_path("configs/rsna/small/sweep.json");
    return capture_error_message([&] { plan_sweep(load_config(config_file, {"sweep.grid=" + grid})); });
  };
  EXPECT_THAT(capture_grid_error(R"({"train.lrr": [1]})"), HasSubstr("did you mean 'train.lr'"));
  EXPECT_THAT(capture_grid_error(R"({"model.name": ["vit_ti_16", "vit_x"]})"), HasSubstr("vit_x"));
  EXPECT_THAT(capture_grid_error("{}"), HasSubstr("needs a sweep.grid"));
  const std::string long_axis = format_json(std::vector<int>(101, 1));
  EXPECT_THAT(capture_grid_error(fmt::format(R"({{"train.lr": {0}, "train.seed": {0}}})", long_axis)),
              HasSubstr("limit of 10000"));
}

class TrialOrder : public testing::Test {
 protected:
  void SetUp() override {
    const std::string rows = "id,path,label,split\n1,1.png,a,train\n2,2.png,b,train\n3,3.png,a,val\n4,4.png,b,val\n";
    directory.write("small.csv", rows);
    directory.write("large.csv", rows + "5,5.png,a,train\n");
  }

  // Returns the trial numbers in the order in which they would start.
  std::vector<int> sort_trials(const std::string& grid, std::optional<int> pause_after_epochs = {}) const {
    const fs::path config_file = directory.write("config.json", R"({
      "data": {"manifest": "small.csv", "image_size": 32}, "model": {"name": "vit_micro_8"}, "train": {"epochs": 3},
      "sweep": {"grid": )" + grid + "}}");
    std::vector<Trial> trials = plan_sweep(load_config(config_file)).trials;
    TrialSorter().sort_longest_first(trials, {directory / "sweep"}, pause_after_epochs);
    std::vector<int> numbers;
    std::ranges::transform(trials, std::back_inserter(numbers), &Trial::number);
    return numbers;
  }

  TemporaryDirectory directory;
};

TEST_F(TrialOrder, SortsByEachFactorOfCost) {
  for (const char* grid :
       {R"({"model.name": ["vit_micro_8", "vit_ti_16"]})", R"({"data.image_size": [16, 64]})",
        R"({"data.manifest": ["small.csv", "large.csv"]})", R"({"train.epochs": [2, 3]})",
        R"({"train.token_drop": [0.5, 0]})", R"({"model.frozen": [true, false]})", R"({"train.batch_size": [2, 1]})"}) {
    EXPECT_EQ(sort_trials(grid), (std::vector{2, 1})) << grid;
  }
  EXPECT_EQ(sort_trials(R"({"train.epochs": [1, 2], "data.image_size": [16, 64]})"), (std::vector{4, 2, 3, 1}));
}

TEST_F(TrialOrder, CountsOnlyRemainingEpochsOfRound) {
  const std::string grid = R"({"train.lr": [0.1, 0.2, 0.3]})";
  EXPECT_EQ(sort_trials(grid), (std::vector{1, 2, 3}));
  directory.write("sweep/trial-01/history.csv", "epoch,val_loss\n1,1\n2,1\n");
  directory.write("sweep/trial-02/history.csv", "epoch,val_loss\n1,1\n");
  EXPECT_EQ(sort_trials(grid), (std::vector{3, 2, 1}));
  EXPECT_EQ(sort_trials(grid, 1), (std::vector{3, 1, 2}));
}

TEST_F(TrialOrder, SortsTrialWithMissingManifestLast) {
  EXPECT_EQ(sort_trials(R"({"data.manifest": ["missing.csv", "small.csv"]})"), (std::vector{2, 1}));
}

}  // namespace
}  // namespace cxrsev
