#include "cxrsev/vlm/vlm.hpp"

#include "support/files.hpp"
#include "support/tiny_vlm.hpp"

namespace cxrsev {
namespace {

class TinyVlm : public testing::Test {
 protected:
  TinyVlm() {
    write_tiny_language_model(files.model, 1);
    write_tiny_projector(files.projector);
  }

  TemporaryDirectory temp_directory;
  VlmFiles files{temp_directory / "model.gguf", temp_directory / "projector.gguf"};
};

TEST_F(TinyVlm, EmbeddingDependsOnlyOnImageAndPrompt) {
  Vlm vlm(files, {});
  const Pixels dark_image(600, 20);
  const std::vector<float> baseline = vlm.compute_embedding(dark_image, 30, "Any opacities?");
  EXPECT_EQ(baseline.size(), tiny_vlm_embedding_dim);
  const auto is_near_baseline = testing::Pointwise(testing::FloatNear(1e-3F), baseline);
  EXPECT_THAT(vlm.compute_embedding(Pixels(600, 220), 30, "Any opacities?"), Not(is_near_baseline));
  EXPECT_THAT(vlm.compute_embedding(dark_image, 30, "Any consolidation?"), Not(is_near_baseline));
  EXPECT_EQ(vlm.compute_embedding(dark_image, 30, "Any opacities?"), baseline);
  EXPECT_THAT(capture_error_message([&] { vlm.compute_embedding(dark_image, 30, std::string(2000, 'a')); }),
              HasSubstr("exceeds the limit of 1024 tokens"));
}

TEST_F(TinyVlm, ErrorNamesInvalidFile) {
  EXPECT_THAT(capture_error_message([&] { Vlm({files.projector, files.model}, {}); }),
              HasSubstr("projector.gguf is not a language model"));
  EXPECT_THAT(capture_error_message([&] { Vlm({files.model, files.model}, {}); }),
              HasSubstr("model.gguf is not an image projector"));
}

}  // namespace
}  // namespace cxrsev
