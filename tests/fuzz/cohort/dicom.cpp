// Fuzzes the DICOM reader. DCMTK is not instrumented, so coverage cannot guide mutations through its parser. An input
// that starts with `dicom_structured_prefix` therefore selects the attributes and pixels of a well-formed file instead.
#include <dcmtk/dcmdata/dcrleerg.h>
#include <dcmtk/dcmjpeg/djencode.h>
#include <dcmtk/dcmjpls/djencode.h>
#include <fuzzer/FuzzedDataProvider.h>

#include <random>

#include "image_checks.hpp"
#include "support/dicom_encoder.hpp"
#include "support/image_encoders.hpp"

namespace cxrsev {
namespace {

constexpr std::string_view dicom_structured_prefix = "ATTRIBUTES";

// Each attribute gets one of its listed patterns, in which '#' expands to a small number, '$' to a 16-bit number and
// '?' to arbitrary text.
const std::vector<std::pair<std::string, Strings>>& get_value_patterns() {
  static const Strings decimal_patterns{"#", "-#", "$", "-$", "#.#", "#e#", "#e-#", "#e30#", "#e-30#", "#\\#", "?"};
  static const Strings integer_patterns{"#", "-#", "$", "-$", "$$", "?"};
  static const Strings lut_descriptor_patterns{"", R"(#\#\#)", R"(2\$\8)", R"(4\0\16)", "#"};
  static const Strings lut_data_patterns{"", "$", R"($\$\#\$)"};
  static const std::vector<std::pair<std::string, Strings>> patterns{
      {"BitsStored", {"#"}},
      {"HighBit", {"#", "$"}},
      {"PixelRepresentation", {"1"}},
      {"PlanarConfiguration", {"1"}},
      {"NumberOfFrames", integer_patterns},
      {"Modality", {"CT", "DX", "?"}},
      {"BodyPartExamined", {"CHEST", "?"}},
      {"AnatomicRegionSequence.CodeMeaning", {"Chest", "?"}},
      {"ViewPosition", {"PA", "LL", "?"}},
      {"ViewCodeSequence.CodeMeaning", {"postero-anterior", "?"}},
      {"PatientAge", {"0#Y", "?"}},
      {"PatientOrientation", {R"(R\F)", R"(L\H)", R"(H\R)", R"(F\L)", R"(A\F)", "?"}},
      {"RescaleSlope", decimal_patterns},
      {"RescaleIntercept", decimal_patterns},
      {"WindowCenter", decimal_patterns},
      {"WindowWidth", decimal_patterns},
      {"VOILUTFunction", {"SIGMOID", "LINEAR_EXACT"}},
      {"SharedFunctionalGroupsSequence.PixelValueTransformationSequence.RescaleSlope", decimal_patterns},
      {"VOILUTSequence.LUTDescriptor", lut_descriptor_patterns},
      {"VOILUTSequence.LUTData", lut_data_patterns},
      {"ModalityLUTSequence.LUTDescriptor", lut_descriptor_patterns},
      {"ModalityLUTSequence.LUTData", lut_data_patterns},
      {"PixelPaddingValue", {"#", "$", "-#"}},
      {"PixelPaddingRangeLimit", {"#", "$", "-#"}},
      {"PixelSpacing", {R"(#\#)", R"(#e-30#\#e30#)", "?"}},
      {"ShutterShape", {"RECTANGULAR", "CIRCULAR", "POLYGONAL", R"(RECTANGULAR\CIRCULAR\POLYGONAL)"}},
      {"ShutterLeftVerticalEdge", integer_patterns},
      {"ShutterRightVerticalEdge", integer_patterns},
      {"ShutterUpperHorizontalEdge", integer_patterns},
      {"ShutterLowerHorizontalEdge", integer_patterns},
      {"CenterOfCircularShutter", {R"(#\#)", R"(-$\$)", "?"}},
      {"RadiusOfCircularShutter", integer_patterns},
      {"VerticesOfThePolygonalShutter", {R"(#\#\#\#\#\#)", R"(-$\#\$\-$\#\$\#\#)", "?"}}};
  return patterns;
}

std::string expand_pattern(const std::string& pattern, FuzzedDataProvider& provider) {
  std::string value;
  for (const char character : pattern) {
    switch (character) {
      case '#':
        value += std::to_string(provider.ConsumeIntegralInRange(0, 17));
        break;
      case '$':
        value += std::to_string(provider.ConsumeIntegral<uint16_t>());
        break;
      case '?':
        value += provider.ConsumeRandomLengthString(24);
        break;
      default:
        value += character;
    }
  }
  return value;
}

std::string build_dicom(std::string_view bytes) {
  FuzzedDataProvider provider(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  const int height = provider.ConsumeIntegralInRange(1, 16);
  const int width = provider.ConsumeIntegralInRange(1, 16);
  const std::string photometric_interpretation =
      provider.PickValueInArray({"MONOCHROME2", "MONOCHROME2", "MONOCHROME1", "RGB", "YBR_FULL", "YBR_FULL_422"});
  const int channel_count = photometric_interpretation.starts_with("MONOCHROME") ? 1 : 3;
  const bool is_8_bit = provider.ConsumeBool();
  DicomAttributes attributes{{"Rows", std::to_string(height)},
                             {"Columns", std::to_string(width)},
                             {"PhotometricInterpretation", photometric_interpretation},
                             {"SamplesPerPixel", std::to_string(channel_count)},
                             {"BitsAllocated", is_8_bit ? "8" : "16"},
                             {"BitsStored", is_8_bit ? "8" : "10"},
                             {"HighBit", is_8_bit ? "7" : "9"}};
  const E_TransferSyntax syntax = provider.PickValueInArray(
      {EXS_LittleEndianExplicit, EXS_LittleEndianImplicit, EXS_BigEndianExplicit, EXS_JPEGProcess1, EXS_JPEG2000});
  for (const auto& [key, patterns] : get_value_patterns()) {
    const auto index = provider.ConsumeIntegralInRange<size_t>(0, 2 * patterns.size());
    if (index > patterns.size()) attributes[key] = expand_pattern(patterns[index - patterns.size() - 1], provider);
  }

  const size_t pixel_count = static_cast<size_t>(height) * width;
  const auto consume_values = [&]<class Sample>(size_t count, Sample min_value, Sample max_value) {
    std::vector<Sample> values(count);
    for (Sample& value : values) value = provider.ConsumeIntegralInRange(min_value, max_value);
    return values;
  };
  if (syntax == EXS_JPEGProcess1) {
    const TJCS color_space = provider.PickValueInArray({TJCS_GRAY, TJCS_RGB, TJCS_YCbCr});
    const Pixels rgb = consume_values(3 * pixel_count, uint8_t{0}, uint8_t{255});
    return encapsulate_dicom(attributes, encode_jpeg(rgb, width, color_space), syntax);
  }
  if (syntax == EXS_JPEG2000) {
    const int precision = provider.ConsumeIntegralInRange(4, 16);
    const int min_value = provider.ConsumeBool() ? -(1 << (precision - 1)) : 0;
    const std::vector<int> values = consume_values(pixel_count, min_value, min_value + (1 << precision) - 1);
    return encapsulate_dicom(attributes, encode_jpeg2000(values, width, precision, min_value < 0), syntax);
  }
  const size_t sample_count = pixel_count * provider.PickValueInArray({channel_count, 2, 3});
  return encode_dicom(attributes, consume_values(sample_count, uint16_t{0}, uint16_t{65535}), syntax);
}

void fuzz_dicom(std::string_view bytes) {
  if (bytes.starts_with(dicom_structured_prefix)) {
    fuzz_image_file(build_dicom(bytes.substr(dicom_structured_prefix.size())));
  } else {
    fuzz_image_file(bytes);
  }
}

Strings generate_dicom_seeds() {
  DcmRLEEncoderRegistration::registerCodecs();
  DJEncoderRegistration::registerCodecs();
  DJLSEncoderRegistration::registerCodecs();
  const DicomAttributes gray_attributes{{"Rows", "8"},
                                        {"Columns", "12"},
                                        {"PatientOrientation", R"(H\R)"},
                                        {"WindowCenter", "2000"},
                                        {"WindowWidth", "4000"}};
  DicomAttributes color_attributes{{"Rows", "8"},
                                   {"Columns", "4"},
                                   {"PhotometricInterpretation", "RGB"},
                                   {"SamplesPerPixel", "3"},
                                   {"PlanarConfiguration", "0"},
                                   {"BitsAllocated", "8"},
                                   {"BitsStored", "8"},
                                   {"HighBit", "7"}};
  std::vector<uint16_t> values;
  for (int i = 0; i < 8 * 12; ++i) values.push_back(40 * i);

  Strings seeds;
  for (const E_TransferSyntax syntax :
       {EXS_LittleEndianExplicit, EXS_LittleEndianImplicit, EXS_BigEndianExplicit, EXS_RLELossless, EXS_JPEGProcess2_4,
        EXS_JPEGProcess14SV1, EXS_JPEGLSLossless}) {
    seeds.push_back(encode_dicom(gray_attributes, values, syntax));
    // Encoding color as JPEG or JPEG-LS needs DCMTK's dcmimage library, which is not linked.
    if (syntax == EXS_RLELossless || !DcmXfer(syntax).usesEncapsulatedFormat())
      seeds.push_back(encode_dicom(color_attributes, values, syntax));
  }
  seeds.push_back(
      encapsulate_dicom(gray_attributes, encode_jpeg2000({values.begin(), values.end()}, 12, 16, false), EXS_JPEG2000));
  for (const TJCS color_space : {TJCS_RGB, TJCS_YCbCr}) {
    seeds.push_back(encapsulate_dicom(color_attributes, encode_jpeg({values.begin(), values.end()}, 4, color_space),
                                      EXS_JPEGProcess1));
  }
  color_attributes["PhotometricInterpretation"] = "YBR_FULL_422";
  values.resize(8 * 4 * 2);
  seeds.push_back(encode_dicom(color_attributes, values));

  std::mt19937 generator(1);  // NOLINT(bugprone-random-generator-seed): the corpus is reproducible
  for (int i = 0; i < 64; ++i) {
    std::string& seed = seeds.emplace_back(dicom_structured_prefix);
    for (int j = 0; j < 700; ++j) seed += static_cast<char>(generator());
  }
  return seeds;
}

const ReaderRegistration dicom_registration("dicom",
                                            {.read_input = fuzz_dicom, .generate_seeds = generate_dicom_seeds});

}  // namespace
}  // namespace cxrsev
