// Defines a mock Hugging Face Hub server that hosts one model, owner/name.
#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <deque>
#include <mutex>
#include <thread>

#include "support/files.hpp"

namespace cxrsev {

inline const std::string mock_hub_commit(40, 'c');
inline const std::string mock_weights_sha256 =
    "9a129038d9a00aed0cf6a7ea059ca50a813449061ab87848cf1a13eafdf33b2c";  // of "weights"

// Serves HTTP on the loopback interface. As on the hub, a request for model.safetensors returns a 302 redirect with the
// file's SHA-256 in X-Linked-Etag.
class MockHubServer {
 public:
  // With `accepts_connections` false, the port is reserved but every connection is refused.
  explicit MockHubServer(bool accepts_connections = true) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    socklen_t size = sizeof address;
    auto* socket_address = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_.get(), socket_address, size) != 0 || (accepts_connections && listen(socket_.get(), 4) != 0))
      throw Failure("cannot bind or listen on 127.0.0.1: errno {}", errno);
    getsockname(socket_.get(), socket_address, &size);
    endpoint_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::jthread([this] { serve_requests(); });
  }
  ~MockHubServer() { shutdown(socket_.get(), SHUT_RDWR); }

  const std::string& endpoint() const { return endpoint_; }
  std::string consume_request_log() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(request_log_, "");
  }
  void set_weights_body(const std::string& body) {
    const std::scoped_lock lock(mutex_);
    weights_body_ = body;
  }

  // Sends `response` verbatim to the next request that starts with `request_prefix`, such as "GET /storage".
  void queue_response(const std::string& request_prefix, const std::string& response) {
    const std::scoped_lock lock(mutex_);
    queued_responses_.emplace_back(request_prefix, response);
  }

 private:
  std::string build_response(const std::string& request) {
    if (!queued_responses_.empty() && request.starts_with(queued_responses_.front().first)) {
      std::string response = queued_responses_.front().second;
      queued_responses_.pop_front();
      return response;
    }
    const std::string path = split_text(request, ' ').at(1);
    const std::string common_headers = "Connection: close\r\nX-Repo-Commit: " + mock_hub_commit + "\r\n";
    const auto build_ok_response = [&](const std::string& body, size_t length) {
      return fmt::format("HTTP/1.1 200 OK\r\n{}ETag: \"{}\"\r\nContent-Length: {}\r\n\r\n{}", common_headers,
                         std::string(40, 'e'), length, request.starts_with("HEAD") ? "" : body);
    };
    if (path == "/storage") return build_ok_response(weights_body_, 7);
    if (path.starts_with("/owner/name/") && path.ends_with("/config.json")) return build_ok_response("{}", 2);
    if (path.starts_with("/owner/name/") && path.ends_with("/model.safetensors")) {
      return fmt::format("HTTP/1.1 302 Found\r\n{}X-Linked-Etag: \"{}\"\r\nLocation: /storage\r\n\r\n", common_headers,
                         mock_weights_sha256);
    }
    return "HTTP/1.1 404 Not Found\r\n" + common_headers + "\r\n";
  }

  void serve_requests() {
    while (true) {
      const FileDescriptor client(accept(socket_.get(), nullptr, nullptr));
      if (client.get() < 0) return;
      std::array<char, 4096> request{};
      if (recv(client.get(), request.data(), request.size() - 1, 0) <= 0) continue;
      const std::scoped_lock lock(mutex_);
      request_log_ += request.data();
      const std::string response = build_response(request.data());
      send(client.get(), response.data(), response.size(), MSG_NOSIGNAL);
    }
  }

  FileDescriptor socket_;
  std::string endpoint_;
  std::mutex mutex_;
  std::string request_log_;
  std::string weights_body_ = "weights";
  std::deque<std::pair<std::string, std::string>> queued_responses_;
  std::jthread thread_;
};

}  // namespace cxrsev
