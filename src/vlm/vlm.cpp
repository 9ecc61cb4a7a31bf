#include "cxrsev/vlm/vlm.hpp"

#include <dlfcn.h>
#include <llama.h>
#include <mtmd-helper.h>
#include <mtmd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {
namespace {

constexpr int vlm_context_length = 8192;  // LLaVA 1.6 encodes one image as up to 2,880 tokens
constexpr int vlm_batch_token_count = 1024;

// llama.cpp is loaded on first use. Its CUDA build links to the NVIDIA driver, which the commands that do not use
// llama.cpp must not require.
void* load_llama_symbol(const char* name) {
  static void* const library = [] {
    void* handle = dlopen("libmtmd.so.0", RTLD_NOW);
    if (handle == nullptr) throw Failure("llama.cpp cannot be loaded: {}", dlerror());
    return handle;
  }();
  void* function = dlsym(library, name);
  if (function == nullptr) throw Failure("the llama.cpp library has no symbol {}", name);
  return function;
}

#define LLAMA(name) reinterpret_cast<decltype(&(name))>(load_llama_symbol(#name))

template <class T>
using LlamaHandle = std::unique_ptr<T, void (*)(T*)>;

// llama.cpp reports the cause of a failure only in its log.
std::string& get_llama_error_log() {
  static std::string text;
  return text;
}

void capture_llama_error(ggml_log_level level, const char* text, void* /*user_data*/) {
  if (level == GGML_LOG_LEVEL_ERROR) get_llama_error_log() += text;
}

std::string consume_llama_errors() { return std::string(trim(std::exchange(get_llama_error_log(), ""))); }

ggml_backend_dev_t select_ggml_device(std::optional<int> gpu_index) {
  // The image encoder uses BLAS only if it is selected by name, and conda-forge's CPU kernels are five times slower.
  const std::string name = gpu_index ? fmt::format("CUDA{}", *gpu_index) : "BLAS";
  ggml_backend_dev_t device = LLAMA(ggml_backend_dev_by_name)(name.c_str());
  if (gpu_index && device == nullptr)
    throw InputError("llama.cpp finds no device {}; pass --device cpu to run on the CPU", name);
  setenv("MTMD_BACKEND_DEVICE", device == nullptr ? "CPU" : name.c_str(), /*replace=*/1);
  return gpu_index ? device : nullptr;
}

std::string format_chat_prompt(const llama_model& model, const std::string& template_name,
                               const std::string& user_message) {
  const char* template_text =
      template_name.empty() ? LLAMA(llama_model_chat_template)(&model, nullptr) : template_name.c_str();
  const llama_chat_message message{"user", user_message.c_str()};
  const int length =
      template_text == nullptr ? -1 : LLAMA(llama_chat_apply_template)(template_text, &message, 1, true, nullptr, 0);
  if (length < 0)
    throw InputError(
        "the language model has no chat template that llama.cpp supports; pass --chat-template, such as mistral-v1 "
        "for LLaVA-Med");
  std::string text(length, '\0');
  LLAMA(llama_chat_apply_template)(template_text, &message, 1, true, text.data(), length);
  return text;
}

}  // namespace

struct Vlm::State {
  LlamaHandle<llama_model> model{nullptr, LLAMA(llama_model_free)};
  LlamaHandle<llama_context> context{nullptr, LLAMA(llama_free)};
  LlamaHandle<mtmd_context> vision_context{nullptr, LLAMA(mtmd_free)};
  std::string chat_template;
};

Vlm::Vlm(const VlmFiles& files, std::optional<int> gpu_index) : state_(std::make_unique<State>()) {
  LLAMA(llama_log_set)(capture_llama_error, nullptr);
  LLAMA(mtmd_helper_log_set)(capture_llama_error, nullptr);
  LLAMA(llama_backend_init)();
  auto& [model, context, vision_context, chat_template] = *state_;
  chat_template = files.chat_template;

  std::array<ggml_backend_dev_t, 2> devices{select_ggml_device(gpu_index), nullptr};
  llama_model_params model_params = LLAMA(llama_model_default_params)();
  model_params.devices = devices.data();
  model.reset(LLAMA(llama_model_load_from_file)(files.model.c_str(), model_params));
  if (!model)
    throw InputError("{} is not a language model that llama.cpp can load:\n{}", files.model.string(),
                     consume_llama_errors());

  // On a CPU, flash attention is disabled so that attention uses BLAS matrix products.
  const auto flash_attention = gpu_index ? LLAMA_FLASH_ATTN_TYPE_AUTO : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  llama_context_params context_params = LLAMA(llama_context_default_params)();
  context_params.n_ctx = vlm_context_length;
  context_params.n_batch = context_params.n_ubatch = vlm_batch_token_count;
  context_params.n_threads = context_params.n_threads_batch = get_thread_count();
  context_params.flash_attn_type = flash_attention;
  context_params.pooling_type = LLAMA_POOLING_TYPE_MEAN;
  context_params.embeddings = true;
  context.reset(LLAMA(llama_init_from_model)(model.get(), context_params));
  if (!context) throw Failure("llama.cpp cannot run {}:\n{}", files.model.string(), consume_llama_errors());

  mtmd_context_params vision_params = LLAMA(mtmd_context_params_default)();
  vision_params.use_gpu = true;  // the device in MTMD_BACKEND_DEVICE, which may be the CPU
  vision_params.n_threads = get_thread_count();
  vision_params.flash_attn_type = flash_attention;
  vision_params.print_timings = vision_params.warmup = false;
  vision_context.reset(LLAMA(mtmd_init_from_file)(files.projector.c_str(), model.get(), vision_params));
  if (!vision_context || !LLAMA(mtmd_support_vision)(vision_context.get()))
    throw InputError("{} is not an image projector for {}:\n{}", files.projector.string(), files.model.string(),
                     consume_llama_errors());
}

Vlm::~Vlm() = default;

int Vlm::get_embedding_dim() const { return LLAMA(llama_model_n_embd)(state_->model.get()); }

std::vector<float> Vlm::compute_embedding(const Pixels& pixels, int width, const std::string& prompt) {
  const auto& [model, context, vision_context, chat_template] = *state_;
  Pixels rgb_pixels;
  for (const uint8_t intensity : pixels) rgb_pixels.insert(rgb_pixels.end(), 3, intensity);
  const LlamaHandle<mtmd_bitmap> bitmap(LLAMA(mtmd_bitmap_init)(width, pixels.size() / width, rgb_pixels.data()),
                                        LLAMA(mtmd_bitmap_free));
  const mtmd_bitmap* bitmaps = bitmap.get();

  const std::string text = format_chat_prompt(*model, chat_template, LLAMA(mtmd_default_marker)() + prompt);
  const mtmd_input_text input{text.c_str(), /*add_special=*/true, /*parse_special=*/true};
  const LlamaHandle<mtmd_input_chunks> chunks(LLAMA(mtmd_input_chunks_init)(), LLAMA(mtmd_input_chunks_free));
  if (LLAMA(mtmd_tokenize)(vision_context.get(), chunks.get(), &input, &bitmaps, 1) != 0)
    throw InputError("llama.cpp cannot tokenize an image with the prompt '{}':\n{}", prompt, consume_llama_errors());
  const size_t chunk_count = LLAMA(mtmd_input_chunks_size)(chunks.get());
  // Mean pooling covers one batch, so the last chunk must fit in one.
  if (LLAMA(mtmd_input_chunk_get_n_tokens)(LLAMA(mtmd_input_chunks_get)(chunks.get(), chunk_count - 1)) >
      vlm_batch_token_count)
    throw InputError("a prompt exceeds the limit of {} tokens", vlm_batch_token_count);

  LLAMA(llama_memory_clear)(LLAMA(llama_get_memory)(context.get()), /*data=*/false);
  llama_pos position = 0;
  for (size_t i = 0; i < chunk_count; ++i) {
    LLAMA(llama_set_embeddings)(context.get(), i + 1 == chunk_count);
    if (LLAMA(mtmd_helper_eval_chunk_single)(vision_context.get(), context.get(),
                                             LLAMA(mtmd_input_chunks_get)(chunks.get(), i), position, 0,
                                             vlm_batch_token_count, /*logits_last=*/false, &position) != 0) {
      throw Failure("llama.cpp failed to evaluate input chunk {} of {}:\n{}", i + 1, chunk_count,
                    consume_llama_errors());
    }
  }
  const float* embedding = LLAMA(llama_get_embeddings_seq)(context.get(), 0);
  if (embedding == nullptr ||
      !std::all_of(embedding, embedding + get_embedding_dim(), [](float value) { return std::isfinite(value); }))
    throw Failure("the language model returned a missing or non-finite hidden state");
  return {embedding, embedding + get_embedding_dim()};
}

}  // namespace cxrsev
