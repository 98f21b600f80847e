package hold_test

import (
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/penstock-go/penstock/internal/hold"
)

type picture struct {
	name  string
	count *hold.Count
}

func newPicture() *picture {
	p := &picture{count: hold.NewCount(func() {})}
	p.count.Revive()
	return p
}

func found[T any](v T) int { return len(hold.For[T]().Append(nil, v)) }

func TestAnItemHoldsTheBuffersInIt(t *testing.T) {
	type job struct {
		Camera string
		Frame  *picture
	}
	p := newPicture()
	assert.Equal(t, 1, found(p))
	assert.Equal(t, 0, found(job{}))
	assert.Equal(t, 2, found([]*picture{p, nil, p}))
	assert.Equal(t, 2, found([2]job{{Frame: p}, {Frame: p}}))
	assert.Equal(t, 1, found(struct{ Items []*job }{[]*job{{Frame: p}}}))
	assert.Equal(t, 2, found(map[string]job{"a": {Frame: p}, "b": {Frame: p}}))
	assert.Equal(t, 2, found([]any{1, nil, p, job{Frame: p}}))
}

func TestSharedAndRecursiveThingsAreNotSearched(t *testing.T) {
	type camera struct {
		sync.Mutex
		last *picture
	}
	type node struct {
		parent *node
		frame  *picture
	}
	p := newPicture()
	loop := &node{frame: p}
	loop.parent = loop
	assert.Equal(t, 1, found(loop))
	assert.Equal(t, 0, found(struct{ Camera *camera }{&camera{last: p}}))
	assert.Equal(t, 0, found(struct {
		Kept *picture `penstock:"-"`
	}{p}))
	assert.False(t, hold.For[*http.Request]().Holds())
	assert.False(t, hold.For[struct{ Err error }]().Holds())
}

func TestSettleLeavesOneReferenceForEachPlaceInTheResult(t *testing.T) {
	for _, times := range []int{1, 100} {
		kept, dropped, made := newPicture().count, newPicture().count, newPicture().count
		hold.Settle(hold.Set{kept, dropped}, slices.Repeat(hold.Set{kept, made}, times))
		assert.Equal(t, []int{times, 0, times}, []int{kept.Refs(), dropped.Refs(), made.Refs()})
	}
}

func TestFindingBuffersAllocatesNothing(t *testing.T) {
	type job struct{ Frames []*picture }
	holder, item, set := hold.For[job](), job{[]*picture{newPicture(), {name: "bare"}}}, make(hold.Set, 0, 4)
	assert.Zero(t, testing.AllocsPerRun(100, func() { set = holder.Append(set[:0], item) }))
	assert.Len(t, set, 1)
}

func TestATypeInsideItselfIsCutOnlyThere(t *testing.T) {
	type node struct {
		frame  *picture
		parent *node
	}
	type pair struct{ first, second *node }
	type mixed struct {
		first  []node
		second *node
	}
	child := node{newPicture(), &node{frame: newPicture()}}
	assert.Equal(t, 1, found(child))
	assert.Equal(t, 2, found(pair{&child, &child}))
	assert.Equal(t, 2, found(&mixed{[]node{child}, &child}))
}

func TestAValueThatContainsItselfIsSearchedToAnEnd(t *testing.T) {
	list := []any{newPicture(), nil, nil}
	list[1], list[2] = list, list
	assert.Equal(t, 2*found[any](list), found([]any{list, list}), "a batch holds what its items do")

	object := map[string]any{"frame": newPicture()}
	object["self"], object["again"] = object, object
	assert.Equal(t, 1, found[any](object))
}
