#include "cxrsev/formats/config/config.hpp"

#include <nlohmann/json.hpp>

#include "support/files.hpp"

namespace cxrsev {
namespace {

class ConfigFile : public testing::Test {
 protected:
  Config load_extended_config(const std::string& extra_json, const Strings& overrides = {}) const {
    temp_directory.write("base/base.json",
                         R"({"data": {"manifest": "m.csv"}, "model": {"name": "x"}, "train": {"lr": 1}})");
    return load_config(temp_directory.write("c.json", R"({"extends": "base/base.json")" + extra_json + "}"), overrides);
  }

  TemporaryDirectory temp_directory;
};

TEST_F(ConfigFile, LaterSourcesOverrideAndPathsAreRelativeToTheirSource) {
  const Config config =
      load_extended_config(R"(, "train": {"lr": 2, "epochs": 3})", {"train.epochs=4", "model.weights=w"});
  EXPECT_EQ(config.train.lr, 2);
  EXPECT_EQ(config.train.epochs, 4);
  EXPECT_EQ(config.data.manifest, temp_directory / "base/m.csv");
  EXPECT_EQ(config.model.weights.location, resolve_path("w"));
}

TEST_F(ConfigFile, PreservesClassOrder) {
  const Config config = load_extended_config(R"(, "data": {"classes": {"z": ["1", 2], "a": "3"}})");
  EXPECT_THAT(config.data.classes, ElementsAre(ClassDefinition{"z", {"1", "2"}}, ClassDefinition{"a", {"3"}}));
}

TEST_F(ConfigFile, OverrideRemovesKeyFromGrid) {
  const Config config =
      load_extended_config(R"(, "sweep": {"grid": {"train.lr": [1, 2], "train.seed": [3]}})", {"train.lr=5"});
  ASSERT_EQ(config.sweep.grid.size(), 1);
  EXPECT_EQ(config.sweep.grid[0].key, "train.seed");
}

TEST_F(ConfigFile, ResolvedConfigRoundTrips) {
  const Config config = load_extended_config(R"(, "model": {"weights": "hf:a/b"}, "train": {"precision": "fp16"})");
  const Json document = config_to_json(config, temp_directory / "run");
  write_json(temp_directory / "run/config.json", document);
  EXPECT_EQ(document["data"]["manifest"], "../base/m.csv");
  EXPECT_EQ(config_to_json(load_config(temp_directory / "run/config.json"), temp_directory / "run"), document);
  EXPECT_THAT(list_config_differences(document, config_to_json(load_extended_config(""), temp_directory / "run")),
              ElementsAre(HasSubstr("model.weights"), R"(train.precision: "fp16", now "auto")"));
}

TEST_F(ConfigFile, ErrorsNameTheKeyAndTheCause) {
  const std::map<std::string, std::string> expected_messages{
      {R"(, "train": {"epoch": 3})", "did you mean 'train.epochs'"},
      {R"(, "model": {"image_size": 3})", "did you mean 'data.image_size'"},
      {R"(, "trian": {})", "did you mean 'train'"},
      {R"(, "train": {"epochs": 2.5})", "train.epochs must be an integer"},
      {R"(, "train": {"lr": -1})", "train.lr must be a number from 0"},
      {R"(, "train": {"optimizer": "lion"})", "one of adamw, adam, sgd"},
      {R"(, "train": {"lr": 1, "lr": 2})", "duplicate key 'lr'"},
      {R"(, "data": {"classes": {"a": ["x"], "b": ["x"]}})", "share no label"},
      {",", "is not valid UTF-8 JSON: parse error at line 1"},
      {R"(, "data": )" + std::string(100'000, '['), "levels deep"}};
  for (const auto& [extra_json, expected_message] : expected_messages)
    EXPECT_THAT(capture_error_message([&] { load_extended_config(extra_json); }), HasSubstr(expected_message));
  EXPECT_THAT(capture_error_message([&] { load_extended_config("", {"train.lr"}); }), HasSubstr("KEY=VALUE"));
  EXPECT_THAT(capture_error_message([&] { load_config(temp_directory.write("e.json", "{}")); }),
              HasSubstr("data.manifest is required"));
  EXPECT_THAT(capture_error_message([&] { load_config(temp_directory.write("s.json", R"({"extends": "s.json"})")); }),
              HasSubstr("extends itself"));
}

}  // namespace
}  // namespace cxrsev
