# Amplifies raw float32 samples on a resident kernel. It needs a GPU and NVRTC.
#
#   penstock run examples/gain.yaml --in quiet.f32 --out loud.f32
name: gain
source:
  samples: {path: "-", type: float32, size: 1024}
stages:
  - kernel:
      define:
        GAIN: ${GAIN:-2}
      code: |
        #include "penstock.cuh"

        __device__ void gain(penstock::Item<float, float> item) {
            for (int i : item.share(item.in_len)) item.out[i] = item.in[i] * float(GAIN);
        }
        PENSTOCK_FUNC(gain)
sink:
  samples: {path: "-"}
gpu: {mode: handoff}
