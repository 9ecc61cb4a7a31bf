// Declares Worker, which runs on every rank except rank 0 under mpirun or srun.
#pragma once

#include <future>
#include <list>

#include "cxrsev/core/json.hpp"
#include "cxrsev/distributed/communicator.hpp"
#include "cxrsev/distributed/requests.hpp"
#include "cxrsev/engine/training/training.hpp"

namespace cxrsev {

// Executes a worker's requests. The experiments module implements it, because loading data is outside this module.
class RequestHandler {
 public:
  virtual ~RequestHandler() = default;
  // Is called before the first trial of each sweep. It must discard cached data, since the files may have changed
  // between sweeps.
  virtual void begin_sweep(const RankOptions& options) = 0;
  // Runs on a separate thread for each trial, so calls may be concurrent.
  virtual void train_trial(const TrialRequest& request) = 0;
  // Loads this rank's data, and runs `job`, whose device and process group factory are already set.
  virtual void train_data_parallel(TrainingJob job, const RankOptions& options) = 0;
};

// Receives the Coordinator's requests and passes them to a RequestHandler.
//
// A trial's exception is returned to the coordinator. An exception in data-parallel training propagates out of run(),
// and the caller must then abort the job, because the other ranks would wait for this one in every all-reduce. The
// destructor waits for running trials.
class Worker {
 public:
  Worker(Communicator& communicator, RequestHandler& handler) : communicator_(communicator), handler_(handler) {}

  // Handles requests until the coordinator sends a shutdown request.
  void run();

 private:
  void handle_request(const Json& message);
  Json handle_resources_query(const Json& message, const RankOptions& options) const;
  Json handle_trial(const Json& message);
  void handle_data_parallel(const Json& message, const RankOptions& options);

  Communicator& communicator_;
  RequestHandler& handler_;
  std::list<std::future<void>> trial_futures_;
};

}  // namespace cxrsev
