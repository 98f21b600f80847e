# Runs a kernel of your own. It needs a GPU and NVRTC, which compiles the kernel when the run starts.
#
#   penstock run examples/posterize.yaml
name: posterize
source:
  pattern: {frames: 10}
stages:
  - gaussian: {sigma: 2}
  - kernel:
      input: rgb
      define: {STEP: 64}
      code: |
        extern "C" __global__ void posterize(const unsigned char *in, int in_stride,
                                             unsigned char *out, int out_stride, int width, int height) {
            int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
            if (x >= width || y >= height) return;
            for (int i = 3 * x; i < 3 * x + 3; i++)
                out[y * out_stride + i] = in[y * in_stride + i] / STEP * STEP + STEP / 2;
        }
sink:
  file: {path: out/posterize/}
