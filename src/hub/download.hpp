// Downloads one file over HTTP, with retries.
#pragma once

#include <map>
#include <string>

#include "cxrsev/hub/hub.hpp"

namespace cxrsev {

// A HubUnavailableError with the exit code of `Base`, which is Failure or InputError.
template <class Base>
class HubUnavailable : public Base, public HubUnavailableError {
 public:
  using Base::Base;
  const char* what() const noexcept override { return Base::what(); }
};

struct HttpResponse {
  long status = 0;
  // Keyed by lowercase name. If a redirect repeats a header, the first value is kept, since it comes from the hub.
  std::map<std::string, std::string> headers;
  std::string sha256;
};

// Follows redirects and writes the body of a successful response to `file`. Sends a HEAD request if `file` is null.
// Retries a rate limit, a server error or an interrupted transfer, and throws Failure if the transfer still fails after
// five consecutive retries without new bytes.
HttpResponse fetch_url(const std::string& url, const HubSettings& settings, AtomicFile* file);

}  // namespace cxrsev
