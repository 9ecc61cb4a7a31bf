#include "cxrsev/formats/artifacts/vector_cache.hpp"

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"

namespace cxrsev {

VectorCache::~VectorCache() {
  try {
    flush();
  } catch (const std::exception& error) {
    log_message(LogLevel::warning, std::string("cannot flush the vector cache:  ") + error.what());
  }
}

bool VectorCache::find(const Digest& key, std::span<float> vector) const {
  const auto record = record_cache_.find(key);
  if (record) record->read({reinterpret_cast<uint8_t*>(vector.data()), vector.size_bytes()});
  return record.has_value();
}

void VectorCache::add(const Digest& key, std::span<const float> vector) {
  constexpr double flush_interval_seconds = 300;

  const std::string_view bytes = as_byte_view(vector);
  writer_.add(key, {bytes.begin(), bytes.end()});
  if (flush_stopwatch_.get_elapsed_seconds() > flush_interval_seconds) flush();
}

void VectorCache::flush() {
  writer_.commit();
  flush_stopwatch_ = {};
}

}  // namespace cxrsev
