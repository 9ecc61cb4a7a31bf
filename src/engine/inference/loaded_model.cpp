#include "loaded_model.hpp"

#include "cxrsev/core/log.hpp"
#include "cxrsev/engine/tasks/task.hpp"

namespace cxrsev {

LoadedModel::LoadedModel(const RunDirectory& run, const std::string& device, bool full_precision) try
    : card(load_model_card(run)) {
  run.require_weights();
  if (!run.is_finished()) log_warning("{} has not finished training; using its best epoch so far", run.path.string());
  device_options = init_device(device, full_precision || card.full_precision ? Precision::fp32 : Precision::automatic);
  model = build_model(card.spec);
  load_state_dict(read_safetensors(run.weights_file()).tensors, model->state_dict(), run.weights_file().string());
  model->to(device_options.device);
  model->eval();
  for (const at::Tensor& parameter : model->parameters()) parameter.requires_grad_(false);
} catch (const c10::Error& error) {
  rethrow_torch_error(error);
}

}  // namespace cxrsev
