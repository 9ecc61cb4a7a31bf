// Downloads pretrained weights from the Hugging Face Hub into the cache that Python's huggingface_hub uses.
#pragma once

#include <string>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/core/version.hpp"

namespace cxrsev {

// A mixin base class for errors thrown when the hub is unreachable (a connection or DNS failure, or offline
// mode) or does not serve the model (HTTP 401, 403 or 404). Each is also a Failure or an InputError, which sets the
// exit code. A checksum mismatch, an interrupted transfer or a server error is not a HubUnavailableError.
class HubUnavailableError {
 public:
  virtual ~HubUnavailableError() = default;
  virtual const char* what() const noexcept = 0;
};

struct HubSettings {
  std::string endpoint = "https://huggingface.co";
  fs::path cache_directory;
  std::string token;
  bool offline = false;
  long timeout_seconds = 60;
  double first_retry_delay_seconds = 1;  // doubles at each retry, up to 8 times this value

  // Reads HF_ENDPOINT, HF_HUB_CACHE, HF_HOME, HF_TOKEN, HF_TOKEN_PATH, HF_HUB_OFFLINE and HF_HUB_DOWNLOAD_TIMEOUT.
  static HubSettings from_environment();
};

// Returns the path of the model.safetensors of `id` (OWNER/NAME[@REVISION]), whose config files are in the same
// directory. Cached files are used without a request, so the weights cannot change during a study.
fs::path fetch_hub_weights(const std::string& id, const HubSettings& settings);

LibraryVersions get_hub_versions();

}  // namespace cxrsev
