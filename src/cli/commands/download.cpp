#include "cxrsev/commands/download.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"

namespace cxrsev {
namespace {

class DownloadCommand : public Command {
  CommandHelp get_help() const override {
    return {"download", "Download the pretrained weights of a config or study, for nodes without network access",
            "configs/rsna/paper/study.json"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add_config_path("FILE", options_.config_or_study_file, "A config, a sweep's config or a study")
        .set_required();
    flags.add("--set", options_.overrides, "Override a config's key or a study's variable; may be repeated")
        .set_placeholder("NAME=VALUE");
  }

  std::vector<OutputSpec> list_outputs() const override { return {}; }

  CommandResult run(const CommandContext& context) override {
    Json weights = Json::array();
    Table table({"weights", "MB", "file"});
    for (const auto& [id, file, size_bytes] : run_download(options_, context.parse_step)) {
      weights.push_back({{"id", id}, {"file", file.string()}, {"bytes", size_bytes}});
      table.add_row({"hf:" + id, std::to_string((size_bytes + megabyte - 1) / megabyte), file.string()});
    }
    return {{{"weights", weights}},
            table.size() > 0 ? format_text_table(table) : "No weights from the hub are required\n"};
  }

  DownloadOptions options_;
};

const CommandRegistration<DownloadCommand> download_registration(CommandGroup::models, 10);

}  // namespace
}  // namespace cxrsev
