#include "cxrsev/engine/tasks/task.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "cxrsev/engine/training/training.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

ModelCard create_task_model_card(const Config& config) {
  TrainingData data;
  if (get_task(config).predicts_classes()) data.classes = {{"normal", {"normal"}}, {"opacity", {"opacity"}}};
  for (const std::string& name : config.data.targets) data.targets.push_back({name});
  return build_initial_model_card(config, data);
}

TEST(TaskRegistry, ConfigAndStoredModelCardSelectTheSameTask) {
  const TemporaryDirectory temp_directory;
  const RunDirectory run{temp_directory.path()};
  const std::map<std::string, Config> configs{
      {"classification", {.model = {.name = "resnet18"}}},
      {"extent", {.model = {.name = "resnet18", .objective = "extent"}}},
      {"regression", {.data = {.targets = {"opacity"}}, .model = {.name = "resnet18"}}},
      {"segmentation", {.model = {.name = "unet"}}}};
  for (const auto& [task_name, config] : configs) {
    EXPECT_EQ(get_task(config).name, task_name);
    write_model_card(run.model_card_file(), create_task_model_card(config));
    EXPECT_FALSE(read_json(run.model_card_file()).contains("task")) << task_name;
    EXPECT_EQ(get_task(load_model_card(run)).name, task_name);
  }
}

TEST(TaskRegistry, ModelCardStoresATaskThatOtherKeysDoNotImply) {
  const TemporaryDirectory temp_directory;
  const RunDirectory run{temp_directory.path()};
  ModelCard card = create_task_model_card({.model = {.name = "resnet18"}});
  card.task_name = "unregistered";
  write_model_card(run.model_card_file(), card);
  EXPECT_EQ(run.read_model_card().task_name, "unregistered");
  EXPECT_THAT(capture_error_message([&] { load_model_card(run); }), testing::HasSubstr("unknown task 'unregistered'"));
}

TEST(TaskRegistry, RejectsWrongOutputCount) {
  const TemporaryDirectory temp_directory;
  const RunDirectory run{temp_directory.path()};
  ModelCard card = create_task_model_card({.model = {.name = "resnet18"}});
  card.spec.output_count = 3;
  write_model_card(run.model_card_file(), card);
  EXPECT_THAT(capture_error_message([&] { load_model_card(run); }), testing::HasSubstr("outputs is 3, expected 2"));
}

TEST(TaskRegistry, RejectsUnknownObjectiveAndSelectionMetric) {
  EXPECT_THAT(capture_error_message([] { resolve_config({.model = {.name = "resnet18", .objective = "area"}}); }),
              testing::HasSubstr("one of auto, extent, not 'area'"));
  EXPECT_THAT(capture_error_message([] { resolve_config({.model = {.name = "unet"}, .train = {.select_by = "mae"}}); }),
              testing::HasSubstr("one of dice, loss, not 'mae'"));
}

TEST(TaskRegistry, ExtentAndClassificationShareMetricsButNotLosses) {
  Config classification_config{.model = {.name = "resnet18"}};
  Config extent_config{.model = {.name = "resnet18", .objective = "extent"}};
  EXPECT_TRUE(have_comparable_metrics(extent_config, classification_config));
  EXPECT_FALSE(have_comparable_metrics(extent_config, {.model = {.name = "unet"}}));
  classification_config.train.select_by = extent_config.train.select_by = "loss";
  EXPECT_FALSE(have_comparable_metrics(extent_config, classification_config));
}

TEST(History, RoundTripsThroughCsv) {
  History history;
  history.add_epoch({{"val_loss", 0.1 + 0.2}, {"val_auroc", NAN}});
  history.add_epoch({{"val_loss", 5e-5}, {"val_auroc", 1}});
  const std::string csv = format_csv(history.table());
  EXPECT_EQ(csv, "epoch,val_loss,val_auroc\n1,0.30000000000000004,\n2,5e-05,1\n");
  const History parsed_history(parse_csv(csv, "history.csv", {"epoch"}));
  EXPECT_EQ(format_csv(parsed_history.table()), csv);
  EXPECT_EQ(parsed_history.find_best_epoch("loss"), 2);
}

}  // namespace

}  // namespace cxrsev
