// A pond in integers, so that main.go gives the same bytes. Each step reads the heights of now, and puts
// those of the next step in the place of those of the last.
extern "C" __global__ void ripple(const int *now, int *next, unsigned char *rgb, int width, int height, int dropX, int dropY) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  int i = y * width + x, h = 0, light = 0;
  if (x > 0 && y > 0 && x < width - 1 && y < height - 1) {
    h = (now[i - 1] + now[i + 1] + now[i - width] + now[i + width]) / 2 - next[i];
    h -= h / 128;
    int dent = max(0, 100 - (x - dropX) * (x - dropX) - (y - dropY) * (y - dropY));
    h -= dent * dent;
    light = (now[i - 1] - now[i + 1] + now[i - width] - now[i + width]) / 128;
  }
  next[i] = h;
  rgb[3 * i] = min(max(20 + light, 0), 255);
  rgb[3 * i + 1] = min(max(90 + light, 0), 255);
  rgb[3 * i + 2] = min(max(150 + light, 0), 255);
}
