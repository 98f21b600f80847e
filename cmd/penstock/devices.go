package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/penstock-go/penstock/cuda"
)

type devicesCommand struct{}

func (devicesCommand) Run() error { return listDevices(os.Stdout) }

func listDevices(w io.Writer) error {
	fmt.Fprintf(w, "cpu     %d cores, %s/%s\n", runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH)
	devices, err := cuda.Devices()
	if errors.Is(err, cuda.ErrNoGPU) {
		_, err = fmt.Fprintf(w, "cuda    %v\n", err)
		return err
	}
	if err != nil {
		return err
	}
	driver, err := cuda.DriverVersion()
	if err != nil {
		return err
	}
	for _, d := range devices {
		fmt.Fprintf(w, "cuda:%-2d %s, %.1f GiB, compute capability %v, %d multiprocessors, driver for CUDA %v\n",
			d.Index, d.Name, float64(d.Memory)/(1<<30), d.Capability, d.Multiprocessors, driver)
	}
	return nil
}
