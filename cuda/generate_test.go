package cuda_test

import _ "embed"

//go:generate go run github.com/penstock-go/penstock/internal/ptxgen testdata/kernels.cu

//go:embed testdata/kernels.ptx
var kernelsPTX string
