#include "cxrsev/core/error.hpp"

#include "cxrsev/core/text.hpp"

namespace cxrsev {

void ValidationErrors::throw_if_any() const {
  if (error_count_ == 0) return;
  if (error_count_ == 1) throw InputError("{}", messages_.front());
  const std::string omitted_suffix =
      error_count_ > max_message_count ? fmt::format("\n  and {} more", error_count_ - max_message_count) : "";
  throw InputError("{} errors:\n  {}{}", error_count_, join(messages_, "\n  "), omitted_suffix);
}

}  // namespace cxrsev
