#include "cxrsev/hub/hub.hpp"

#include "cxrsev/core/progress.hpp"
#include "support/mock_hub_server.hpp"

namespace cxrsev {
namespace {

class Hub : public testing::Test {
 protected:
  Hub() { setenv("no_proxy", "127.0.0.1", 1); }

  TemporaryDirectory temp_directory;
  MockHubServer hub;
  HubSettings settings{.endpoint = hub.endpoint(),
                       .cache_directory = temp_directory.path(),
                       .token = "secret",
                       .first_retry_delay_seconds = 0};
};

TEST_F(Hub, DownloadsOnceIntoStandardCacheLayout) {
  const fs::path model_directory = temp_directory / "models--owner--name";
  const fs::path weights = fetch_hub_weights("owner/name", settings);
  EXPECT_EQ(weights, model_directory / "snapshots" / mock_hub_commit / "model.safetensors");
  EXPECT_EQ(fs::canonical(weights), model_directory / "blobs" / mock_weights_sha256);
  EXPECT_EQ(read_file_contents(weights), "weights");
  EXPECT_EQ(read_file_contents(weights.parent_path() / "config.json"), "{}");
  EXPECT_EQ(read_file_contents(model_directory / "refs/main"), mock_hub_commit);
  EXPECT_THAT(hub.consume_request_log(), HasSubstr("Authorization: Bearer secret"));

  EXPECT_EQ(fetch_hub_weights("owner/name", settings), weights);
  EXPECT_EQ(fetch_hub_weights("owner/name@" + mock_hub_commit, settings), weights);
  EXPECT_EQ(hub.consume_request_log(), "");
}

TEST_F(Hub, DoesNotCacheFailedDownload) {
  for (const auto& [body, message] : {std::pair{"weig", "cannot download"}, {"WEIGHTS", "checksum mismatch"}}) {
    hub.set_weights_body(body);
    EXPECT_THAT(capture_error_message<Failure>([&] { fetch_hub_weights("owner/name", settings); }), HasSubstr(message));
    EXPECT_TRUE(fs::is_empty(temp_directory / "models--owner--name/blobs"));
  }
  hub.set_weights_body("weights");
  EXPECT_EQ(read_file_contents(fetch_hub_weights("owner/name", settings)), "weights");
}

TEST_F(Hub, HonorsRetryAfterHeader) {
  hub.queue_response("HEAD", "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\nConnection: close\r\n\r\n");
  const Stopwatch stopwatch;
  EXPECT_EQ(read_file_contents(fetch_hub_weights("owner/name", settings)), "weights");
  EXPECT_GE(stopwatch.get_elapsed_seconds(), 1);
}

TEST_F(Hub, ResumesTransferWithOrWithoutRangeSupport) {
  for (const bool honors_range : {true, false}) {
    settings.cache_directory = temp_directory / (honors_range ? "ranged" : "unranged");
    hub.queue_response("GET /storage", "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nweig");
    if (honors_range) {
      hub.queue_response("GET /storage",
                         "HTTP/1.1 206 Partial Content\r\nConnection: close\r\n"
                         "Content-Range: bytes 4-6/7\r\nContent-Length: 3\r\n\r\nhts");
    }
    EXPECT_EQ(read_file_contents(fetch_hub_weights("owner/name", settings)), "weights");
    EXPECT_THAT(hub.consume_request_log(), HasSubstr("Range: bytes=4-"));
  }
}

TEST_F(Hub, RequiresNoExistMarkerOffline) {
  const fs::path weights = fetch_hub_weights("owner/name", settings);
  settings.offline = true;
  EXPECT_EQ(fetch_hub_weights("owner/name", settings), weights);
  fs::remove_all(temp_directory / "models--owner--name/.no_exist");
  EXPECT_THAT(capture_error_message([&] { fetch_hub_weights("owner/name", settings); }),
              HasSubstr("preprocessor_config.json"));
}

TEST_F(Hub, ResolvesStaleReferenceAgain) {
  const std::string stale_commit(40, 'd');
  for (const bool has_weights : {false, true}) {
    temp_directory.write("models--owner--name/refs/main", stale_commit);
    if (has_weights) {
      temp_directory.write("models--owner--name/snapshots/" + stale_commit + "/model.safetensors", "old");
      hub.queue_response("HEAD /owner/name/resolve/" + stale_commit,
                         "HTTP/1.1 404 Not Found\r\nX-Error-Code: RevisionNotFound\r\nConnection: close\r\n\r\n");
    }
    EXPECT_EQ(fetch_hub_weights("owner/name", settings).parent_path().filename(), mock_hub_commit);
  }
}

TEST_F(Hub, AcceptsPullRequestRevision) {
  fetch_hub_weights("owner/name@refs/pr/1", settings);
  EXPECT_THAT(hub.consume_request_log(), HasSubstr("/resolve/refs%2Fpr%2F1/"));
  EXPECT_EQ(temp_directory.read("models--owner--name/refs/refs/pr/1"), mock_hub_commit);
  EXPECT_THAT(capture_error_message([&] { fetch_hub_weights("owner/name@refs/../../x", settings); }),
              HasSubstr("OWNER/NAME"));
}

TEST_F(Hub, DistinguishesGatedModelFromExpiredToken) {
  for (const auto& [header, message] : {std::pair{"X-Error-Code: GatedRepo", "accept its terms"},
                                        {"X-Error-Message: Invalid credentials in Authorization header", "expired"}}) {
    hub.queue_response("HEAD", fmt::format("HTTP/1.1 401 Unauthorized\r\n{}\r\nConnection: close\r\n\r\n", header));
    EXPECT_THAT(capture_error_message([&] { fetch_hub_weights("owner/name", settings); }), HasSubstr(message));
  }
}

TEST_F(Hub, RejectsMissingWeights) {
  EXPECT_THAT(capture_error_message([&] { fetch_hub_weights("owner/other", settings); }), HasSubstr("HTTP 404"));
  EXPECT_THAT(capture_error_message([&] { fetch_hub_weights("../etc", settings); }), HasSubstr("OWNER/NAME"));
  hub.consume_request_log();
  settings.offline = true;
  EXPECT_THAT(capture_error_message([&] { fetch_hub_weights("owner/name", settings); }), HasSubstr("HF_HUB_OFFLINE"));
  EXPECT_EQ(hub.consume_request_log(), "");
}

// Returns whether fetching `id` throws a HubUnavailableError. The error must also be a `Base`.
template <class Base>
bool is_reported_unavailable(const std::string& id, const HubSettings& settings) {
  try {
    fetch_hub_weights(id, settings);
  } catch (const Base& error) {
    return dynamic_cast<const HubUnavailableError*>(&error) != nullptr;
  }
  ADD_FAILURE() << "fetching " << id << " succeeded";
  return false;
}

TEST_F(Hub, ReportsUnservedModelAsUnavailable) {
  for (const int status : {401, 403, 404}) {
    hub.queue_response("HEAD", fmt::format("HTTP/1.1 {} Error\r\nConnection: close\r\n\r\n", status));
    EXPECT_TRUE(is_reported_unavailable<InputError>("owner/name", settings)) << status;
  }
}

TEST_F(Hub, ReportsConnectionFailureAndOfflineModeAsUnavailable) {
  const MockHubServer closed_hub(/*accepts_connections=*/false);
  settings.endpoint = closed_hub.endpoint();
  EXPECT_TRUE(is_reported_unavailable<Failure>("owner/name", settings));
  settings.offline = true;
  EXPECT_TRUE(is_reported_unavailable<InputError>("owner/name", settings));
}

TEST_F(Hub, DoesNotReportOtherErrorsAsUnavailable) {
  hub.set_weights_body("WEIGHTS");  // checksum mismatch
  EXPECT_FALSE(is_reported_unavailable<Failure>("owner/name", settings));
  hub.set_weights_body("weig");  // truncated transfer
  EXPECT_FALSE(is_reported_unavailable<Failure>("owner/name", settings));
  hub.queue_response("HEAD", "HTTP/1.1 501 Not Implemented\r\nConnection: close\r\n\r\n");
  EXPECT_FALSE(is_reported_unavailable<Failure>("owner/name", settings));
  EXPECT_FALSE(is_reported_unavailable<InputError>("malformed-id", settings));
}

TEST_F(Hub, ReadsStandardEnvironmentVariables) {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH"}) unsetenv(name);
  setenv("HF_HOME", temp_directory.path().c_str(), 1);
  setenv("HF_HUB_OFFLINE", "True", 1);
  temp_directory.write("token", "stored\n");
  const HubSettings environment_settings = HubSettings::from_environment();
  EXPECT_EQ(environment_settings.cache_directory, temp_directory / "hub");
  EXPECT_EQ(environment_settings.token, "stored");
  EXPECT_TRUE(environment_settings.offline);
  setenv("HF_HUB_CACHE", "/elsewhere", 1);
  EXPECT_EQ(HubSettings::from_environment().cache_directory, "/elsewhere");
  setenv("HOME", "/home/user", 1);
  setenv("HF_HUB_CACHE", "~/hub", 1);
  EXPECT_EQ(HubSettings::from_environment().cache_directory, "/home/user/hub");
}

}  // namespace
}  // namespace cxrsev
