package flow_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/penstock-go/penstock/internal/flow"
)

func TestACancelledBranchIsNotOneThatMayBePassedOver(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	source := flow.Junction[int](flow.Step{Kind: "source", Open: func(n *flow.Node) ([]flow.Wire, error) {
		out := flow.Output[int](n, 0)
		n.Go(func() {
			cancel()
			assert.False(t, out.Stopped())
		}, out.End)
		return nil, nil
	}}, 1)[0]
	sink := flow.NewSink(flow.Step{Kind: "sink"}, func(_ *flow.Node, done flow.Out[struct{}]) (flow.In[int], error) {
		return flow.In[int]{End: done.End}, nil
	})
	assert.ErrorIs(t, flow.Start(ctx, flow.DefaultConfig(), flow.To(source, sink)).Wait(), context.Canceled)
}
