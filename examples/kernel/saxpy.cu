extern "C" __global__ void saxpy(const float2 *in, float *out, int n, float a) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a * in[i].x + in[i].y;
}
