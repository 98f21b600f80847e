package main

import (
	"context"
	"embed"
	"fmt"
	"io"
	"os"

	"github.com/penstock-go/penstock/config"
	"github.com/penstock-go/penstock/connect/nats/component"
)

//go:embed *.yaml
var files embed.FS

// runFile does what penstock run does. It drains when ctx or its standard input ends.
func runFile(ctx context.Context, role string) error {
	text, err := files.ReadFile(role + ".yaml")
	if err != nil {
		return err
	}
	file, err := config.NewRegistry(component.All()...).Parse(role+".yaml", text)
	if err != nil {
		return err
	}
	p, err := file.Pipeline()
	if err != nil {
		return err
	}
	run := p.Start(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, run.Drain)()
	go func() { // It ends with the process.
		_, _ = io.Copy(io.Discard, os.Stdin)
		run.Drain()
	}()
	if err := run.Wait(); err != nil {
		return err
	}
	for _, s := range run.Stats().Stages {
		if s.Sink {
			fmt.Printf("%s (process %d): %d frames\n", role, os.Getpid(), s.Out)
		}
	}
	return nil
}
