#include "download.hpp"

#include <curl/curl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <thread>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {
namespace {

struct HttpTransfer {
  AtomicFile* file = nullptr;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl{curl_easy_init(), &curl_easy_cleanup};
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> sha256{EVP_MD_CTX_new(), &EVP_MD_CTX_free};
  std::optional<ProgressBar> progress;
  std::exception_ptr error;
  HttpResponse result;
  uint64_t written_bytes = 0;               // over all attempts
  std::optional<uint64_t> response_offset;  // file offset of this attempt's next byte, once it has a body
};

long get_http_status(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

size_t handle_response_header(char* data, size_t /*item_size*/, size_t size, void* context) {
  const std::string_view line(data, size);
  if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    static_cast<HttpTransfer*>(context)->result.headers.emplace(to_lower(line.substr(0, colon)),
                                                                trim(line.substr(colon + 1)));
  }
  return size;
}

size_t handle_response_body(char* data, size_t /*item_size*/, size_t size, void* context) {
  HttpTransfer& transfer = *static_cast<HttpTransfer*>(context);
  try {
    if (!transfer.progress) {
      curl_off_t length = 0;
      curl_easy_getinfo(transfer.curl.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
      transfer.progress.emplace("downloading", std::max<curl_off_t>(length, 0));
    }
    // A server may ignore Range and send the whole file again.
    constexpr long partial_content = 206;
    const uint64_t offset = transfer.response_offset.value_or(
        get_http_status(transfer.curl.get()) == partial_content ? transfer.written_bytes : 0);
    transfer.response_offset = offset + size;
    const std::string_view new_bytes =
        std::string_view(data, size).substr(std::min<uint64_t>(size, transfer.written_bytes - offset));
    transfer.file->write(new_bytes);
    EVP_DigestUpdate(transfer.sha256.get(), new_bytes.data(), new_bytes.size());
    transfer.written_bytes += new_bytes.size();
    transfer.progress->advance(new_bytes.size());
    return size;
  } catch (...) {
    transfer.error = std::current_exception();  // an exception must not unwind through libcurl
    return 0;
  }
}

int handle_transfer_progress(void* /*context*/, curl_off_t /*download_total*/, curl_off_t /*downloaded*/,
                             curl_off_t /*upload_total*/, curl_off_t /*uploaded*/) {
  return is_stop_requested() ? 1 : 0;
}

void configure_curl(CURL* curl, const HubSettings& settings) {
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "cxrsev");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, settings.timeout_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings.timeout_seconds);
  if (!settings.token.empty()) {
    // libcurl does not forward the token on a redirect to another host.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
  }
  // libcurl ignores these variables, which the curl program and Python honor. Later names take precedence.
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    if (const auto bundle = get_environment_variable(name)) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle->c_str());
  }
}

// The retried statuses match huggingface_hub's. An unreachable host is retried only if `is_resuming`, so an offline
// node fails immediately.
bool is_transient_http_error(CURLcode code, long status, bool is_resuming) {
  if (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_SSL_CONNECT_ERROR)
    return is_resuming;
  if (code == CURLE_HTTP_RETURNED_ERROR)
    return std::ranges::count(std::array{408, 429, 500, 502, 503, 504}, status) > 0;
  if (code == CURLE_OPERATION_TIMEDOUT) return is_resuming || status != 0;
  return std::ranges::count(std::array{CURLE_PARTIAL_FILE, CURLE_RECV_ERROR, CURLE_SEND_ERROR, CURLE_GOT_NOTHING,
                                       CURLE_HTTP2, CURLE_HTTP2_STREAM},
                            code) > 0;
}

// Returns whether `code` means that no connection to the server was established.
bool is_connection_error(CURLcode code, CURL* curl) {
  curl_off_t connect_microseconds = 0;
  curl_easy_getinfo(curl, CURLINFO_CONNECT_TIME_T, &connect_microseconds);
  return code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_RESOLVE_PROXY ||
         (code == CURLE_OPERATION_TIMEDOUT && connect_microseconds == 0 && get_http_status(curl) == 0);
}

CURLcode perform_with_retries(HttpTransfer& transfer, const HubSettings& settings) {
  constexpr int max_retry_count = 5;
  constexpr double max_delay_seconds = 600;
  CURL* curl = transfer.curl.get();
  for (int retry = 0;; ++retry) {
    const uint64_t previous_bytes = transfer.written_bytes;
    const CURLcode code = curl_easy_perform(curl);
    if (transfer.written_bytes > previous_bytes) retry = 0;
    if (is_stop_requested() || retry == max_retry_count ||
        !is_transient_http_error(code, get_http_status(curl), transfer.written_bytes > 0))
      return code;

    curl_off_t retry_after_seconds = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_seconds);
    const double delay_seconds = std::max(std::min(static_cast<double>(retry_after_seconds), max_delay_seconds),
                                          settings.first_retry_delay_seconds * std::exp2(std::min(retry, 3)));
    log_warning("the download was interrupted (HTTP {}: {}); retry {} of {} in {} s", get_http_status(curl),
                curl_easy_strerror(code), retry + 1, max_retry_count, delay_seconds);
    for (const Stopwatch stopwatch; stopwatch.get_elapsed_seconds() < delay_seconds && !is_stop_requested();)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));

    transfer.result.headers.clear();
    transfer.response_offset.reset();
    if (transfer.written_bytes > 0)
      curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", transfer.written_bytes).c_str());
  }
}

}  // namespace

HttpResponse fetch_url(const std::string& url, const HubSettings& settings, AtomicFile* file) {
  HttpTransfer transfer;
  transfer.file = file;
  CURL* curl = transfer.curl.get();
  if (curl == nullptr || EVP_DigestInit(transfer.sha256.get(), EVP_sha256()) != 1) {
    throw Failure("cannot download {}: failed to initialize libcurl or the SHA-256 context", url);
  }
  std::array<char, CURL_ERROR_SIZE> error_buffer{};
  configure_curl(curl, settings);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, file == nullptr ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error_buffer.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, handle_response_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, handle_response_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, handle_transfer_progress);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

  const CURLcode code = perform_with_retries(transfer, settings);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  throw_if_stop_requested();
  if (transfer.error) std::rethrow_exception(transfer.error);
  if (is_connection_error(code, curl))
    throw HubUnavailable<Failure>("cannot download {}: {}", url, error_buffer.data());
  if (code != CURLE_OK && code != CURLE_HTTP_RETURNED_ERROR)
    throw Failure("cannot download {}: {}", url, error_buffer.data());

  transfer.result.status = get_http_status(curl);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_DigestFinal(transfer.sha256.get(), digest.data(), nullptr);
  transfer.result.sha256 = fmt::format("{:02x}", fmt::join(digest, ""));
  return transfer.result;
}

LibraryVersions get_hub_versions() { return {{"libcurl", curl_version_info(CURLVERSION_NOW)->version}}; }

}  // namespace cxrsev
