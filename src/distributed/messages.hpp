// Defines the wire format of requests and responses: JSON objects, encoded as CBOR.
#pragma once

#include <functional>

#include "cxrsev/core/json.hpp"
#include "cxrsev/distributed/communicator.hpp"
#include "cxrsev/distributed/requests.hpp"

namespace cxrsev {

// All requests use this channel. Each names a separate `response_channel`, so that threads can wait independently.
constexpr int request_channel = 0;
enum class RequestKind { query_resources, train_trial, train_data_parallel, interrupt, shutdown };

Json encode_rank_options(const RankOptions& options);
RankOptions decode_rank_options(const Json& message);
Json encode_trial_request(const TrialRequest& request);
TrialRequest decode_trial_request(const Json& message);
Json encode_data_parallel_request(const DataParallelRequest& request);
DataParallelRequest decode_data_parallel_request(const Json& message);

// Returns the result of `handler`, or its exception in the form that rethrow_remote_error() reads.
Json capture_response(const std::function<Json()>& handler);
// Throws the exception that `response` holds, if any.
void rethrow_remote_error(const Json& response);

// Polls until a message arrives. Between polls, it sleeps for 1 to 10 ms and calls `on_poll`.
Json receive_message(Communicator& communicator, int source_rank, int channel, const std::function<void()>& on_poll);
void send_message(Communicator& communicator, int destination_rank, int channel, const Json& message);

}  // namespace cxrsev
