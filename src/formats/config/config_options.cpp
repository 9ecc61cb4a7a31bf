#include "config_options.hpp"

#include "field_bindings.hpp"

namespace cxrsev {

std::vector<ConfigOption> bind_config_options(Config& config) {
  std::vector<ConfigOption> options;
  const auto add_option = [&](const char* key, ConfigFieldBinding binding, const char* help) {
    options.push_back({key, help, std::move(binding.expected_format), std::move(binding.set), std::move(binding.get)});
  };
  auto& [data, augment, model, train, sweep] = config;

  add_option("data.manifest", bind_path_field(data.manifest),
             "Sets the path of the manifest, which needs the columns path, split, and label or the targets. This key"
             " is required");
  add_option("data.image_size", bind_number_field(data.image_size, 16, 4096),
             "Sets the width and height of the model input, in pixels");
  add_option("data.resize_factor", bind_number_field(data.resize_factor, 1, 2),
             "Images are resized to this multiple of image_size; evaluation then takes a center crop");
  add_option("data.classes", bind_classes_field(data.classes),
             "Maps each class to its labels; rows with other labels are excluded. By default each label is a class, "
             "with normal first");
  add_option("data.positive", bind_string_field(data.positive),
             "Selects the positive class of a binary task. The default is the class that is not normal");
  add_option("data.fold", bind_number_field(data.fold, 0, 1000),
             "Selects the fold to use as the validation split; 0 uses the split column");
  add_option("data.skip_unreadable", bind_bool_field(data.skip_unreadable),
             "Excludes unreadable images from training and lists them in skipped.csv");
  add_option("data.targets", bind_targets_field(data.targets),
             "Selects the numeric columns to predict, which makes the task regression instead of classification");
  add_option("data.masks", bind_optional_path_field(data.masks),
             "Sets the directory of lung masks, named by image id. The default is the manifest's mask column");
  add_option("data.lung_masked", bind_bool_field(data.lung_masked), "Sets the pixels outside the lung mask to zero");
  add_option("data.embeddings", bind_optional_path_field(data.embeddings),
             "Sets the path of the zone embeddings from cxrsev embed, which tmf_rse requires");

  add_option("augment.crop_min_area", bind_number_field(augment.crop_min_area, 0.05, 1),
             "Sets the minimum area of the random crop, as a fraction of the image; 1 disables cropping");
  add_option("augment.crop_max_area", bind_number_field(augment.crop_max_area, 1, 4),
             "Sets the maximum area of the random crop, as a fraction of the image; values above 1 zoom out");
  add_option("augment.flip", bind_bool_field(augment.flip),
             "Flips training images horizontally with probability 0.5; disabled for targets that may be specific to "
             "one lung");
  add_option("augment.rotation", bind_number_field(augment.rotation, 0, 180),
             "Sets the maximum random rotation, in degrees");
  add_option("augment.brightness", bind_number_field(augment.brightness, 0, 1),
             "Sets the maximum random brightness change, as a fraction");
  add_option("augment.contrast", bind_number_field(augment.contrast, 0, 1),
             "Sets the maximum random contrast change, as a fraction");
  add_option("augment.haze", bind_number_field(augment.haze, 0, 1),
             "Sets the maximum opacity of random Gaussian blobs, which simulate lung opacities when training a U-Net");

  add_option("model.name", bind_string_field(model.name), "Selects the model architecture. This key is required");
  add_option("model.weights", bind_weights_field(model.weights),
             "Selects the initial weights; none means random initialization");
  add_option("model.objective", bind_task_defined_field(model.objective, {"auto", "extent"}),
             "Selects the training objective. extent predicts the tier, the opacity area and an opacity map, "
             "supervised by the boxes; auto selects the objective from the model and data.targets");
  add_option("model.head_layers", bind_number_field(model.head.layers, 1, 8),
             "Sets the number of linear layers in the classifier head");
  add_option("model.head_width", bind_number_field(model.head.width, 1, 16384),
             "Sets the width of the head's hidden layers");
  add_option("model.activation", bind_enum_field(model.head.activation, activation_names),
             "Selects the activation function between the head's layers");
  add_option("model.dropout", bind_number_field(model.head.dropout, 0, 0.95),
             "Sets the dropout probability before each of the head's layers");
  add_option("model.frozen", bind_bool_field(model.frozen),
             "Freezes a ViT or DINO encoder and trains only the head on cached features, without random "
             "augmentation. auto is true for tmf_rse");
  add_option("model.evidential", bind_bool_field(model.evidential),
             "Uses an evidential head, which predicts the uncertainty of each regression target. auto is true for "
             "tmf_rse");
  add_option("model.encoder", bind_string_field(model.encoder),
             "Selects the image encoder of tmf_rse: a ViT or DINO model");
  add_option("model.modalities", bind_enum_field(model.modalities, modality_names),
             "Selects the input modalities that tmf_rse fuses");

  add_option("train.epochs", bind_number_field(train.epochs, 1, 100'000),
             "Sets the number of passes over the training split");
  add_option("train.batch_size", bind_number_field(train.batch_size, 1, 65536),
             "Sets the number of images per forward pass");
  add_option("train.accumulation", bind_number_field(train.accumulation, 1, 4096),
             "Sets the number of batches whose gradients are accumulated per optimizer step");
  add_option("train.optimizer", bind_enum_field(train.optimizer, {"adamw", "adam", "sgd"}),
             "Selects the optimization algorithm");
  add_option("train.lr", bind_number_field(train.lr, 0, 1e38), "Sets the peak learning rate");
  add_option("train.weight_decay", bind_number_field(train.weight_decay, 0, 1000),
             "Sets the weight decay coefficient, applied to every parameter as in PyTorch");
  add_option("train.momentum", bind_number_field(train.momentum, 0, 0.9999),
             "Sets the momentum of SGD, or beta1 of Adam and AdamW");
  add_option("train.schedule",
             bind_enum_field(train.schedule, {"cosine", "cosine_per_epoch", "step", "constant", "plateau"}),
             "Selects the learning rate schedule. step divides the rate by 10 after each third of the epochs; "
             "plateau halves it after six epochs without a lower validation loss");
  add_option("train.warmup_epochs", bind_number_field(train.warmup_epochs, 0, 100'000),
             "Sets the number of epochs over which the learning rate increases from zero");
  add_option("train.clip_norm", bind_number_field(train.clip_norm, 0, 1e6),
             "Sets the maximum gradient norm; 0 disables clipping");
  add_option("train.balanced_sampling", bind_bool_field(train.balanced_sampling),
             "Samples each class with equal probability, with replacement");
  add_option("train.view_balanced", bind_bool_field(train.view_balanced),
             "Samples with replacement so that each class has the view distribution of the training split, which "
             "makes the view independent of the class");
  add_option("train.select_by",
             bind_task_defined_field(train.select_by, {"auto", "accuracy", "balanced_accuracy", "macro_f1", "auroc",
                                                       "loss", "mae", "rmse", "pearson", "dice"}),
             "Sets the validation metric that selects the best epoch and a sweep's best trial. auto selects accuracy "
             "for classification, mae for regression and dice for segmentation");
  add_option("train.patience", bind_number_field(train.patience, 0, 100'000),
             "Sets the number of epochs without improvement before early stopping; 0 disables early stopping");
  add_option("train.seed", bind_number_field(train.seed, 0, 2147483647),
             "Sets the random seed for weight initialization, sample order, augmentation and dropout");
  add_option("train.precision", bind_enum_field(train.precision, precision_names),
             "Selects the precision of matrix multiplications. auto selects bf16 if the hardware supports it, fp16 on "
             "older GPUs, int16 on CPUs with AVX2 but not AVX-512, and otherwise fp32");
  add_option("train.deterministic", bind_bool_field(train.deterministic),
             "Makes training on a GPU repeatable bit for bit; false allows faster attention kernels. Training on a "
             "CPU is always repeatable");
  add_option("train.token_drop", bind_number_field(train.token_drop, 0, 0.9),
             "Sets the fraction of a ViT's patch tokens that are dropped in training, except in the last third of "
             "the epochs");
  add_option("train.start_scale", bind_number_field(train.start_scale, 0.1, 1),
             "Sets the initial training resolution, as a fraction of image_size; the last third of the epochs uses "
             "the full size");
  add_option("train.evidence_penalty", bind_number_field(train.evidence_penalty, 0, 1000),
             "Sets the weight of the evidential loss's regularizer, which penalizes confident errors");

  add_option("sweep.strategy", bind_enum_field(sweep.strategy, {"grid", "halving"}),
             "Selects the search strategy. grid trains every trial for all epochs; halving prunes the worst trials "
             "after each round");
  add_option("sweep.halving_factor", bind_number_field(sweep.halving_factor, 2, 100),
             "Sets the factor by which each halving round divides the trial count and multiplies the epoch count");
  add_option("sweep.halving_rounds", bind_number_field(sweep.halving_rounds, 2, 10),
             "Sets the number of halving rounds, including the final round");
  add_option("sweep.grid", bind_grid_field(sweep.grid),
             "Lists the config keys that nas sweeps, with their values; the last key varies fastest");
  add_option("sweep.keep_weights", bind_enum_field(sweep.keep_weights, {"all", "best"}),
             "Selects whether the weights of all trials or only of the best trial are kept on disk");
  return options;
}

}  // namespace cxrsev
