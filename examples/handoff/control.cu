#include "penstock.cuh"

struct Gains { float proportional, integral; };

// One step of a PI controller for each channel. The state is the sum of each channel's errors.
__device__ void control(penstock::Item<float, float, float, Gains> item) {
    for (int i : item.share(item.in_len)) {
        item.state[i] += item.in[i];
        item.out[i] = item.params->proportional * item.in[i] + item.params->integral * item.state[i];
    }
}
PENSTOCK_FUNC(control)
