package observe_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/observe"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

func ExampleMonitor() {
	ctx, mux := context.Background(), http.NewServeMux()
	frames, sink := media.Pattern(320, 180, 0, 30, media.Realtime()), stage.Discard[*frame.Frame]()

	monitor := observe.New("gate")
	mux.Handle("/debug/penstock/", monitor)
	run := frames.Via(monitor.Picture()).To(sink).Start(ctx)
	monitor.Watch(run)

	<-run.Ready()
	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/debug/penstock/readyz", nil))
	fmt.Print(answer.Code, " ", answer.Body)
	run.Drain()
	if err := run.Wait(); err != nil {
		log.Fatal(err)
	}
	// Output: 200 running
}

func ExampleMonitor_Collector() {
	registry, monitor := prometheus.NewRegistry(), observe.New("gate")

	registry.MustRegister(monitor.Collector())

	families, _ := registry.Gather()
	for _, family := range families {
		fmt.Println(family.GetName())
	}
	// Output:
	// penstock_elapsed_seconds
	// penstock_state
}

func ExampleTrace() {
	ctx, file := context.Background(), new(bytes.Buffer)
	p := stage.FromSlice([]int{1, 2, 3}).To(stage.Discard[int]())

	var trace observe.Trace
	if err := p.Run(ctx, pipeline.Trace(trace.Add)); err != nil {
		log.Fatal(err)
	}
	if _, err := trace.WriteTo(file); err != nil {
		log.Fatal(err)
	}

	fmt.Println(bytes.Count(file.Bytes(), []byte(`"name":"discard","ts"`)), "items reached the sink")
	// Output: 3 items reached the sink
}
