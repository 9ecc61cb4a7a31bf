#include "cxrsev/commands/inspect.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"

namespace cxrsev {
namespace {

Json inspection_to_json(const InspectResult& inspection) {
  Json entry{{"path", inspection.file.string()}};
  if (!inspection.error.empty()) {
    entry["error"] = inspection.error;
    return entry;
  }
  const ImageMetadata& metadata = inspection.metadata;
  entry.update({{"format", metadata.format},
                {"rows", metadata.rows},
                {"columns", metadata.columns},
                {"frames", metadata.frame_count},
                {"bits_stored", metadata.bits_stored},
                {"signed", metadata.is_signed},
                {"min", inspection.min_value},
                {"max", inspection.max_value},
                {"mean", inspection.mean_value},
                {"transform", inspection.transform}});
  for (const auto& [key, text] : {std::pair{"transfer_syntax", metadata.transfer_syntax},
                                  {"photometric", metadata.photometric},
                                  {"modality", metadata.modality},
                                  {"view", metadata.view},
                                  {"sex", metadata.sex},
                                  {"implausible", inspection.implausibility_reason},
                                  {"png", inspection.png_file.string()}}) {
    if (!text.empty()) entry[key] = text;
  }
  if (metadata.age) entry["age"] = *metadata.age;
  return entry;
}

class InspectCommand : public Command {
  CommandHelp get_help() const override {
    return {"inspect", "Print image metadata and pixel statistics, and render the images as model inputs",
            "scans/ --png rendered"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("FILE", options_.image_paths, "Image files, image directories, or a manifest").set_required();
    flags.add_output_path("--png", options_.png_directory, "Write each rendered image to this directory");
    flags.add("--size", options_.image_size, "Resize the rendered images to this width and height, as training does")
        .set_range(1, 10'000);
  }

  std::vector<OutputSpec> list_outputs() const override { return list_inspect_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    CommandResult result{.json = {{"files", Json::array()}}, .text = ""};
    Table table({"file", "size", "bits", "min", "max", "mean", "view", "transform"});
    std::string notes;
    Strings errors;
    for (const InspectResult& inspection : run_inspect(options_)) {
      result.json["files"].push_back(inspection_to_json(inspection));
      if (inspection.error.empty()) {
        if (!inspection.implausibility_reason.empty())
          notes += fmt::format("{} is implausible: {}\n", inspection.file.string(), inspection.implausibility_reason);
        table.add_row({inspection.file.filename().string(),
                       fmt::format("{} x {}", inspection.metadata.columns, inspection.metadata.rows),
                       std::to_string(inspection.metadata.bits_stored), std::to_string(inspection.min_value),
                       std::to_string(inspection.max_value), fmt::format("{:.2f}", inspection.mean_value),
                       inspection.metadata.view, inspection.transform});
      } else {
        errors.push_back(inspection.error);
      }
    }
    if (table.size() > 0) result.text = format_text_table(table) + notes;
    result.input_error_message = join(errors, "\ncxrsev: ");
    return result;
  }

  InspectOptions options_;
};

const CommandRegistration<InspectCommand> inspect_registration(CommandGroup::data, 20);

}  // namespace
}  // namespace cxrsev
