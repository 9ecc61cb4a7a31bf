#include "operator_fixture.hpp"

namespace cxrsev::ops {
namespace {

class LayerNormOp : public OperatorTest {};

TEST_P(LayerNormOp, MatchesReference) {
  for (const int64_t width : {5, 192, 1001}) {
    SCOPED_TRACE(width);
    const at::Tensor x = create_input("x", {3, 43, width}, 1, at::kFloat) + 3;
    const at::Tensor weight = create_parameter("weight", {width});
    const at::Tensor bias = create_parameter("bias", {width});
    expect_matches_reference(
        "layer_norm", {x, weight, bias}, [&] { return ops::layer_norm(x, weight, bias, 1e-2, get_dtype()); },
        [&](const Tensors& inputs) { return at::layer_norm(inputs[0], {width}, inputs[1], inputs[2], 1e-2); });
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, LayerNormOp, list_backends_and_dtypes(get_widest_cpu_backend()),
                         format_backend_and_dtype);

}  // namespace
}  // namespace cxrsev::ops
