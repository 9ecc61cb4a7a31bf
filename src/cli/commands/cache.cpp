#include "cxrsev/commands/cache.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"

namespace cxrsev {
namespace {

std::string format_megabytes(uint64_t bytes) { return fmt::format("{:.1f}", static_cast<double>(bytes) / megabyte); }

class CacheCommand : public Command {
  CommandHelp get_help() const override {
    return {"cache", "Show or clear the cache of decoded images and features", "--clear"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("--clear", should_clear_, "Remove every cached image and feature");
  }

  std::vector<OutputSpec> list_outputs() const override { return {}; }

  CommandResult run(const CommandContext& context) override {
    const CacheResult usage = run_cache(should_clear_, context.runtime);
    Table table({"subdirectory", "MB"});
    for (const auto& [subdirectory, bytes] : usage.bytes_by_subdirectory)
      table.add_row({subdirectory, format_megabytes(bytes)});
    return {{{"directory", usage.directory.string()},
             {"packs", usage.bytes_by_subdirectory},
             {"bytes", usage.total_bytes},
             {"limit_bytes", usage.limit_bytes},
             {"removed_bytes", usage.removed_bytes}},
            fmt::format("{}{}{} holds {} MB; the limit is {} MB\n", table.size() > 0 ? format_text_table(table) : "",
                        should_clear_ ? fmt::format("Removed {} MB\n", format_megabytes(usage.removed_bytes)) : "",
                        usage.directory.string(), format_megabytes(usage.total_bytes), usage.limit_bytes / megabyte)};
  }

  bool should_clear_ = false;
};

const CommandRegistration<CacheCommand> cache_registration(CommandGroup::data, 80);

}  // namespace
}  // namespace cxrsev
