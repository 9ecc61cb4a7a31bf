#include "messages.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/core/progress.hpp"

namespace cxrsev {
namespace {

Config decode_config(const Json& message) {
  Config config;
  apply_config(config, message["config"], "/", "the config of rank 0");
  return config;
}

}  // namespace

Json encode_rank_options(const RankOptions& options) {
  return {{"device", options.device},
          {"cache_directory", options.cache_directory.string()},
          {"thread_count", options.thread_count}};
}

RankOptions decode_rank_options(const Json& message) {
  return {.device = message["device"],
          .cache_directory = format_json_unquoted(message["cache_directory"]),
          .thread_count = message["thread_count"]};
}

Json encode_trial_request(const TrialRequest& request) {
  return {{"kind", RequestKind::train_trial}, {"config", config_to_json(request.config, "/")},
          {"run", request.run.path.string()}, {"pause_after_epochs", request.pause_after_epochs.value_or(0)},
          {"log_prefix", request.log_prefix}, {"rank", request.slot.rank},
          {"device", request.slot.device},    {"thread_count", request.slot.thread_count}};
}

TrialRequest decode_trial_request(const Json& message) {
  TrialRequest request{
      .config = decode_config(message),
      .run = {format_json_unquoted(message["run"])},
      .log_prefix = message["log_prefix"],
      .slot = {.rank = message["rank"], .device = message["device"], .thread_count = message["thread_count"]}};
  if (const int epoch_count = message["pause_after_epochs"]; epoch_count > 0) request.pause_after_epochs = epoch_count;
  return request;
}

Json encode_data_parallel_request(const DataParallelRequest& request) {
  return {{"kind", RequestKind::train_data_parallel},
          {"config", config_to_json(request.config, "/")},
          {"run", request.run.path.string()}};
}

DataParallelRequest decode_data_parallel_request(const Json& message) {
  return {.config = decode_config(message), .run = {format_json_unquoted(message["run"])}};
}

Json capture_response(const std::function<Json()>& handler) {
  const auto encode_error = [](const char* kind, const char* text) { return Json{{"error", kind}, {"text", text}}; };
  try {
    return handler();
  } catch (const Interrupted&) {
    return encode_error("interrupted", "");
  } catch (const InputError& error) {
    return encode_error("input", error.what());
  } catch (const DivergenceError& error) {
    return encode_error("diverged", error.what());
  } catch (const std::exception& error) {
    return encode_error("other", error.what());
  }
}

void rethrow_remote_error(const Json& response) {
  if (!response.contains("error")) return;
  const std::string text = response["text"];
  if (response["error"] == "input") throw InputError("{}", text);
  if (response["error"] == "diverged") throw DivergenceError("{}", text);
  if (response["error"] == "other") throw Failure("{}", text);
  request_stop();
  throw_if_stop_requested();
}

Json receive_message(Communicator& communicator, int source_rank, int channel, const std::function<void()>& on_poll) {
  for (const Stopwatch stopwatch;; on_poll()) {
    if (const auto bytes = communicator.try_receive(source_rank, channel)) return Json::from_cbor(*bytes);
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::clamp(stopwatch.get_elapsed_seconds() / 100, 0.001, 0.01)));
  }
}

void send_message(Communicator& communicator, int destination_rank, int channel, const Json& message) {
  // Unlike JSON text, CBOR carries paths and messages that are not UTF-8.
  std::string bytes;
  Json::to_cbor(message, bytes);
  communicator.send(destination_rank, channel, bytes);
}

}  // namespace cxrsev
