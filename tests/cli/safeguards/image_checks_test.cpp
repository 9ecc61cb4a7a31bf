// Tests that inference preprocesses images as training did, and rejects out-of-distribution images.
#include "cli/cli_fixture.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/imaging/image.hpp"
#include "cxrsev/imaging/writers.hpp"
#include "support/dicom.hpp"

namespace cxrsev {
namespace {

class ImageChecks : public CliTest {
 protected:
  static constexpr int image_size = 32;

  static Pixels mirror_pixels(const Pixels& pixels) {
    return to_stored_orientation(pixels, image_size, {.reorientation = {.flip_horizontal = true}});
  }

  void SetUp() override {
    prepare_cohort();
    phantom = render_image(read_image(temp_directory / "data/stage_2_train_images/phantom-00000.dcm"), image_size,
                           image_size);
  }

  void write_image(const std::string& name, const Pixels& pixels, DicomAttributes attributes) const {
    attributes.insert({{"BitsStored", "8"},
                       {"HighBit", "7"},
                       {"Rows", std::to_string(image_size)},
                       {"Columns", std::to_string(image_size)}});
    write_dicom(temp_directory / name, attributes, {pixels.begin(), pixels.end()});
  }

  Pixels phantom;
};

TEST_F(ImageChecks, PredictTreatsOutOfDistributionImageAsUnreadable) {
  run_and_parse_json("train config.json --out run");
  temp_directory.write("new/white.png", encode_png(Pixels(phantom.size(), 255), image_size));
  temp_directory.write("new/pixel.png", encode_png({128}, 1));
  write_image("new/hip.dcm", phantom, {{"Modality", "CR"}, {"BodyPartExamined", "HIP"}});
  write_image("new/mr.dcm", phantom, {{"Modality", "MR"}});
  write_image("new/lateral.dcm", phantom, {{"Modality", "CR"}, {"ViewPosition", "LL"}});
  write_image("new/dx.dcm", phantom, {{"Modality", "DX"}, {"BodyPartExamined", "THORAX"}});
  temp_directory.write("new/converted.png", encode_png(phantom, image_size));

  EXPECT_THAT(expect_rejection("predict run new --out p.csv"),
              AllOf(HasSubstr("white.png is implausible"), HasSubstr("pixel.png is implausible"),
                    HasSubstr("body region 'hip'"), HasSubstr("modality 'MR'"), HasSubstr("'lateral chest'")));
  EXPECT_EQ(run_and_parse_json("predict run new --skip-unreadable --out p.csv")["skipped"], 5);
  EXPECT_THAT(read_output_table("p.csv").get_column("id"), ElementsAre("converted", "dx"));
  EXPECT_THAT(run_cli("inspect new/white.png").stdout_text, HasSubstr("is implausible"));
}

TEST_F(ImageChecks, PredictAcceptsTrainingSetModality) {
  Table manifest = read_output_table("split.csv");
  write_image("hip.dcm", phantom, {{"Modality", "MR"}, {"BodyPartExamined", "HIP"}});
  Strings cells(manifest.column_names().size());
  for (const auto& [column, cell] :
       {std::pair{"id", "hip"}, {"path", "hip.dcm"}, {"label", "normal"}, {"split", "train"}})
    cells[find_index(manifest.column_names(), column).value_or(0)] = cell;
  manifest.add_row(cells);
  write_csv(temp_directory / "split.csv", manifest);
  // The second run reads the headers from the cache.
  for (const std::string run : {"first", "second"}) {
    run_and_parse_json("train config.json --out " + run);
    EXPECT_EQ(run_and_parse_json("predict " + run + " hip.dcm --out p.csv")["images"], 1);
  }

  temp_directory.write("hip.dcm", encode_png(Pixels(phantom.size(), 0), image_size));
  EXPECT_THAT(expect_rejection("train config.json --out third"), HasSubstr("is implausible"));
}

TEST_F(ImageChecks, ReorientsMirroredImageExceptForLegacyModel) {
  Pixels left_half_mask(phantom.size());
  for (size_t i = 0; i < left_half_mask.size(); ++i) left_half_mask[i] = i % image_size < image_size / 2 ? 255 : 0;
  temp_directory.write("mask.png", encode_png(left_half_mask, image_size));
  temp_directory.write("mirrored-mask.png", encode_png(mirror_pixels(left_half_mask), image_size));
  write_image("standard.dcm", phantom, {});
  write_image("mirrored.dcm", mirror_pixels(phantom), {{"PatientOrientation", R"(R\F)"}});
  write_image("untagged.dcm", mirror_pixels(phantom), {});
  temp_directory.write("new.csv",
                       "id,path,mask\na,standard.dcm,mask.png\nb,mirrored.dcm,mirrored-mask.png\n"
                       "c,untagged.dcm,mirrored-mask.png\n");
  Table manifest = read_output_table("split.csv");
  manifest.set_column("mask", Strings(manifest.size(), "mask.png"));
  write_csv(temp_directory / "split.csv", manifest);
  run_and_parse_json("train config.json --set data.lung_masked=true --out run");

  const auto predict_probabilities = [&] {
    run_and_parse_json("predict run new.csv --out p.csv");
    return read_output_table("p.csv").get_column("p_severe");
  };
  const Strings probabilities = predict_probabilities();
  EXPECT_EQ(probabilities[1], probabilities[0]);
  EXPECT_NE(probabilities[2], probabilities[0]);

  // A format version 3 model was trained without reorientation, so inference must not reorient either.
  Json card = read_json(temp_directory / "run/model.json");
  card["format_version"] = 3;
  card["preprocessing"].erase("rendering");
  write_json(temp_directory / "run/model.json", card);
  EXPECT_THAT(predict_probabilities(), ElementsAre(probabilities[0], probabilities[2], probabilities[2]));
}

TEST_F(ImageChecks, ExportFlipsBoxesOfMirroredImage) {
  write_image("mirrored.dcm", phantom, {{"PatientOrientation", R"(R\F)"}});
  temp_directory.write("m.csv", "id,path,label,boxes\na,mirrored.dcm,opacity,2 4 10 8\n");
  run_and_parse_json("export m.csv --out exported");
  EXPECT_THAT(read_output_table("exported/manifest.csv").get_column("boxes"), ElementsAre("20 4 10 8"));
}

}  // namespace
}  // namespace cxrsev
