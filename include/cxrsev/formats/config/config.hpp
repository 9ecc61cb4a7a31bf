// Defines the configuration of a training run or sweep, with its defaults. config_options.cpp has the validation and
// help text of each key.
#pragma once

#include <string>
#include <vector>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {

struct ClassDefinition {
  std::string name;
  Strings labels;
  bool operator==(const ClassDefinition&) const = default;
};

Strings get_class_names(const std::vector<ClassDefinition>& classes);

struct DataConfig {
  fs::path manifest;
  int image_size = 224;
  double resize_factor = 1;
  std::vector<ClassDefinition> classes;
  std::string positive;
  int fold = 0;
  bool skip_unreadable = false;
  Strings targets;
  fs::path masks;
  bool lung_masked = false;
  fs::path embeddings;

  // Returns the size in pixels to which images are resized before cropping.
  int get_resized_size() const { return static_cast<int>(image_size * resize_factor + 1e-6); }
  bool operator==(const DataConfig&) const = default;
};

struct AugmentConfig {
  double crop_min_area = 0.8;
  bool flip = true;
  double rotation = 10;
  double brightness = 0;
  double contrast = 0;
  double crop_max_area = 1;
  double haze = 0;
};

struct WeightsSource {
  enum class Kind { zoo_default, none, hub, path };
  Kind kind = Kind::zoo_default;
  std::string location;  // OWNER/NAME[@REVISION], or an absolute path
};

enum class Activation { gelu, relu, silu };
inline const Strings activation_names{"gelu", "relu", "silu"};

struct HeadConfig {
  int layers = 1;
  int width = 512;
  Activation activation = Activation::gelu;
  double dropout = 0;
};

enum class Modalities { image, image_mask, image_vlm, image_mask_vlm };
inline const Strings modality_names{"image", "image+mask", "image+vlm", "image+mask+vlm"};

struct ModelConfig {
  std::string name;
  WeightsSource weights;
  HeadConfig head;
  std::optional<bool> frozen;
  std::optional<bool> evidential;
  std::string encoder = "dinov3_s";
  Modalities modalities = Modalities::image_mask_vlm;
  std::string objective = "auto";  // resolve_config() checks it against the task registry
};

enum class Precision { automatic, fp32, bf16, fp16, int16 };
inline const Strings precision_names{"auto", "fp32", "bf16", "fp16", "int16"};

enum class OptimizerKind { adamw, adam, sgd };
enum class Schedule { cosine, cosine_per_epoch, step, constant, plateau };

struct TrainConfig {
  int epochs = 50;
  int batch_size = 8;
  int accumulation = 1;
  OptimizerKind optimizer = OptimizerKind::adamw;
  double lr = 5e-5;
  double weight_decay = 0.01;
  double momentum = 0.9;
  Schedule schedule = Schedule::cosine;
  double warmup_epochs = 0;
  double clip_norm = 0;
  bool balanced_sampling = false;
  bool view_balanced = false;
  std::string select_by = "auto";  // resolve_config() replaces auto with the task's primary metric
  int patience = 0;
  int seed = 42;
  Precision precision = Precision::automatic;
  bool deterministic = true;
  double token_drop = 0;
  double start_scale = 1;
  double evidence_penalty = 0.001;
};

// Holds one swept key and its values, each as JSON text.
struct GridAxis {
  std::string key;
  Strings values;
  fs::path base_directory;  // relative paths in `values` are resolved against it
};

enum class SweepStrategy { grid, halving };
enum class KeepWeights { all, best };

struct SweepConfig {
  SweepStrategy strategy = SweepStrategy::grid;
  std::vector<GridAxis> grid;
  KeepWeights keep_weights = KeepWeights::all;
  int halving_factor = 3;
  int halving_rounds = 3;
};

struct Config {
  DataConfig data;
  AugmentConfig augment;
  ModelConfig model;
  TrainConfig train;
  SweepConfig sweep;
};

// Reads `file` and the files that it extends, then applies the `KEY=VALUE` overrides, whose paths are relative to the
// working directory. Overriding a swept key removes it from the grid.
Config load_config(const fs::path& file, const Strings& overrides = {});
// Sets the keys that `document` has. Its paths are relative to `base_directory`; `source` names it in errors.
void apply_config(Config& config, const Json& document, const fs::path& base_directory, const std::string& source);
void set_config_option(Config& config, const std::string& key, const Json& value, const fs::path& base_directory,
                       const std::string& source);
// Returns every key, with paths relative to `base_directory`. The `sweep` section is omitted if the grid is empty.
Json config_to_json(const Config& config, const fs::path& base_directory);
// Returns "KEY: OLD, now NEW" for each key that differs between two results of config_to_json().
Strings list_config_differences(const Json& old_config, const Json& new_config);

struct ConfigKey {
  std::string key;
  std::string default_value;  // empty if there is no default
  std::string expected_format;
  std::string help;
};
std::vector<ConfigKey> list_config_keys();

}  // namespace cxrsev
