// Converts RGB to grayscale.
#pragma once

namespace cxrsev {

// Returns the ITU-R BT.601 luma, on the scale of the inputs.
inline float compute_luma(float red, float green, float blue) { return 0.299F * red + 0.587F * green + 0.114F * blue; }

}  // namespace cxrsev
