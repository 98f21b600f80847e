package nats_test

import (
	"context"
	"log"
	"os"

	natsgo "github.com/nats-io/nats.go"

	"github.com/penstock-go/penstock/connect/nats"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

type Order struct{ Count, Price int }

// A worker. Every process that runs it takes a share of the orders.
func Example() {
	url, login := os.Getenv("NATS_URL"), nats.Connect(natsgo.UserCredentials("worker.creds"))
	in := nats.Endpoint{URL: url, Stream: "ORDERS", Subject: "orders.new"}
	out := nats.Endpoint{URL: url, Stream: "TOTALS", Subject: "orders.totals"}

	orders := nats.Source(in, nats.JSON[Order](), login, nats.Consumer("billing"))
	totals := pipeline.Via(orders, stage.Map(func(_ context.Context, o Order) (int, error) {
		return o.Count * o.Price, nil
	}))
	err := totals.To(nats.Sink(out, nats.JSON[int](), login)).Run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
}
