#include "cxrsev/models/weights/pretrained.hpp"

#include "support/tensors.hpp"

namespace cxrsev {
namespace {

// Returns a ViT-Ti/16 checkpoint for 64 px images, with the key names of `library`.
TensorMap create_library_checkpoint(const std::string& library) {
  return create_seeded_checkpoint(get_vit_reference()["dialects"][library]["shapes"]);
}

class Pretrained : public testing::Test {
 protected:
  std::shared_ptr<Model> load_checkpoint(const TensorMap& tensors, int image_size, int output_count = 3) const {
    write_safetensors(temp_directory / "model.safetensors", tensors);
    auto model =
        load_pretrained_model({"vit_ti_16", image_size, output_count}, temp_directory / "model.safetensors", 1).model;
    model->to(get_test_device());
    return model;
  }

  static at::Tensor compute_logits(Model& model) {
    return model.forward(create_seeded_images("images", model.spec().image_size), {});
  }

  TemporaryDirectory temp_directory;
};

TEST_F(Pretrained, MatchesEachLibraryAfterResizingPositionEmbedding) {
  for (const auto& [library, expected] : get_vit_reference()["dialects"].items()) {
    EXPECT_LT(compute_max_abs_diff(compute_logits(*load_checkpoint(create_library_checkpoint(library), 96)),
                                   expected["logits"]),
              1e-5)
        << library;
  }
}

TEST_F(Pretrained, PadsIncompletePatchesLikeTimm) {
  EXPECT_LT(compute_max_abs_diff(compute_logits(*load_checkpoint(create_library_checkpoint("timm"), 70)),
                                 get_vit_reference()["dialects"]["timm"]["logits_at_70"]),
            1e-5);
}

TEST_F(Pretrained, ReinitializesOnlyHeadAndRejectsOtherMismatches) {
  TensorMap tensors = create_library_checkpoint("timm");
  const TensorMap state = load_checkpoint(tensors, 64, 2)->state_dict();
  EXPECT_EQ(state.at("head.weight").size(0), 2);
  EXPECT_TRUE(state.at("norm.bias").cpu().equal(tensors["norm.bias"]));

  tensors.erase("norm.bias");
  tensors["blocks.0.ls1.gamma"] = tensors["cls_token"] = at::ones({3});
  EXPECT_THAT(capture_error_message([&] { load_checkpoint(tensors, 64); }),
              AllOf(HasSubstr("missing: norm.bias"), HasSubstr("unexpected: blocks.0.ls1.gamma"),
                    HasSubstr("wrong shape: cls_token is [3], expected [1, 1, 192]")));
}

TEST_F(Pretrained, ReadsNormalizationFromCheckpointConfig) {
  temp_directory.write("config.json", R"({"pretrained_cfg": {"mean": [0.1, 0.2, 0.3], "std": [1, 2, 3]}})");
  EXPECT_THAT(load_checkpoint(create_library_checkpoint("timm"), 64)->spec().pixel_mean, ElementsAre(0.1, 0.2, 0.3));

  temp_directory.write("config.json", R"({"layer_norm_eps": 1e-5})");
  temp_directory.write("preprocessor_config.json", R"({"image_std": [4, 5, 6]})");
  const auto model = load_checkpoint(create_library_checkpoint("transformers"), 64);
  EXPECT_EQ(model->spec().norm_epsilon, 1e-5);
  save_model(*model, temp_directory / "standalone/w.safetensors");
  EXPECT_THAT(
      load_pretrained_model({"vit_ti_16"}, temp_directory / "standalone/w.safetensors", 1).model->spec().pixel_std,
      ElementsAre(4, 5, 6));

  temp_directory.write("config.json", R"({"num_attention_heads": 6})");
  EXPECT_THAT(capture_error_message([&] { load_checkpoint(create_library_checkpoint("transformers"), 64); }),
              HasSubstr("6 heads"));
}

TEST(Safetensors, DetectsCorruptionAndTruncation) {
  const TemporaryDirectory temp_directory;
  const TensorMap tensors{{"a", at::arange(6, at::kBFloat16).view({2, 3}).t()}, {"b", at::ones({}, at::kLong)}};
  write_safetensors(temp_directory / "w", tensors, {{"note", "kept"}});
  SafetensorsFile contents = read_safetensors(temp_directory / "w");
  EXPECT_TRUE(contents.tensors["a"].equal(tensors.at("a")));
  EXPECT_EQ(contents.metadata["note"], "kept");

  const std::string file_bytes = temp_directory.read("w");
  for (const size_t offset : {file_bytes.find("kept"), file_bytes.size() - 1}) {
    std::string corrupt_bytes = file_bytes;
    corrupt_bytes[offset] ^= 1;
    EXPECT_THAT(capture_error_message([&] { read_safetensors(temp_directory.write("w", corrupt_bytes)); }),
                HasSubstr("checksum"));
  }
  for (size_t size = 0; size < file_bytes.size(); ++size) {
    EXPECT_THAT(capture_error_message([&] { read_safetensors(temp_directory.write("w", file_bytes.substr(0, size))); }),
                HasSubstr("truncated"));
  }
}

TEST(Safetensors, RejectsInvalidShapesAndOffsets) {
  const std::map<std::string, std::string> expected_messages{
      {R"("shape": [3], "data_offsets": [0, 8])", "do not match its shape"},
      {R"("shape": [-2], "data_offsets": [0, 8])", "lacks a valid"},
      {R"("shape": [4294967296, 4294967296], "data_offsets": [0, 0])", "too many elements"},
      {R"("shape": [1], "data_offsets": [4, 8])", "leaves a gap"},
      {R"("shape": [1], "data_offsets": [0, 4])", "is corrupt"}};
  for (const auto& [entry, message] : expected_messages) {
    const std::string header = R"({"t": {"dtype": "F32", )" + entry + "}}";
    EXPECT_THAT(capture_error_message([&] { parse_safetensors_header(header, 8, "w"); }), HasSubstr(message));
  }
}

TEST(Safetensors, PickleErrorPrintsConversionCommand) {
  const TemporaryDirectory temp_directory;
  EXPECT_THAT(capture_error_message([&] { read_safetensors(temp_directory.write("vit.pth", "PK")); }),
              HasSubstr("save_file(torch.load("));
}

}  // namespace
}  // namespace cxrsev
