package config

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/penstock-go/penstock/config/internal/tree"
	"github.com/penstock-go/penstock/frame"
	"github.com/penstock-go/penstock/media"
	"github.com/penstock-go/penstock/pipeline"
	"github.com/penstock-go/penstock/stage"
)

// flowStages are the stages that thin out, pace and group items. All but fps work on items of any type.
func flowStages() []Component {
	return []Component{
		passing("take", "Passes the first items, and then ends the stream.", func(c countSettings, in *kind) anyStage { return c.scope(in.Take(c.Count)) }),
		passing("skip", "Leaves out the first items.", func(c countSettings, in *kind) anyStage { return c.scope(in.Skip(c.Count)) }),
		passing("sample", "Passes the first item and every n-th after it.", func(c sampleSettings, in *kind) anyStage { return c.scope(in.Sample(c.Every)) }),
		passing("throttle", "Passes items at an even rate.", throttle),
		passing("queue", "Lets items wait, so that the stages before and after it work at the same time.", queue),
		passing("latest", "Keeps only the newest item for stages that cannot keep up.", func(c bySource, in *kind) anyStage { return c.scope(in.Latest()) }),
		stageOf(frames, "fps", fpsDoc, fps),
		define(stageRole, "filter", filterDoc, nil, nil, filter).described("", "the same"),
		define(stageRole, "batch", "Gathers items into batches. The last one may be smaller.", nil, nil, batch).described("", "batches of them"),
		define(stageRole, "flatten", "Passes on the items of each batch one by one.", nil, nil, flatten).described("batches", "their items"),
		define(stageRole, "branch", branchDoc, nil, nil, func(branchSettings, *site) (piece, error) {
			return piece{}, errors.New("it ends in a sink, so it cannot be part of a stage; run the whole file instead")
		}).described("", "the same"),
	}
}

func passing[C any](name, doc string, build func(C, *kind) anyStage) Component {
	c := define(stageRole, name, doc, nil, nil, func(c C, at *site) (piece, error) {
		return piece{stage: build(c, at.in), out: at.in}, nil
	})
	c.passes = true
	return c.described("", "the same")
}

type bySource struct {
	PerSource *bool `doc:"Treat the frames of each source on their own. Without it, true after cameras, and false after any other source."`
}

func (c bySource) scope(st anyStage) anyStage {
	if c.PerSource == nil {
		return st
	}
	return stage.PerSource(st, *c.PerSource)
}

type countSettings struct {
	Count int `yaml:",required,short" min:"0" doc:"How many items."`
	bySource
}

type sampleSettings struct {
	Every int `yaml:",required,short" min:"1" doc:"One item in this many passes."`
	bySource
}

type throttleSettings struct {
	Rate  float64       `yaml:",required,short" min:"0.001" max:"1000000000" doc:"How many items pass in each period."`
	Per   time.Duration `default:"1s" doc:"The period."`
	Burst int           `min:"1" doc:"How many pass at once after a pause. Without it, one item or 5 ms' worth."`
	Drop  string        `default:"none" choices:"none,newest" doc:"With newest, an item that comes too early is dropped rather than held."`
	bySource
}

var dropOptions = map[string][]stage.Option{"newest": {stage.DropNewest()}, "oldest": {stage.DropOldest()}}

func throttle(c throttleSettings, in *kind) anyStage {
	opts := dropOptions[c.Drop]
	if c.Burst > 0 {
		opts = append([]stage.Option{stage.Burst(c.Burst)}, opts...)
	}
	whole := math.Ceil(c.Rate) // A rate of 29.97 is 30 in a slightly longer period.
	return c.scope(in.Throttle(int(whole), time.Duration(float64(c.Per)*(whole/c.Rate)), opts...))
}

const fpsDoc = "Gives each source a constant frame rate, by leaving frames out and repeating them. " +
	"It goes by the frames' times, so a video keeps its length and its speed. Frames that lie on a GPU stay there."

type fpsSettings struct {
	Rate float64 `yaml:",required,short" min:"0.001" max:"1000000" doc:"Frames a second. 29.97 stands for 30000/1001, and likewise 23.976 and 59.94."`
}

func fps(c fpsSettings) (pipeline.Stage[*frame.Frame, *frame.Frame], error) {
	return media.FrameRate(c.Rate), nil
}

type queueSettings struct {
	Size int    `yaml:",short" default:"4" min:"1" doc:"How many items can wait."`
	Drop string `default:"none" choices:"none,newest,oldest" doc:"Which item is dropped when it is full. With none, the stage before it waits."`
}

func queue(c queueSettings, in *kind) anyStage { return in.Queue(c.Size, dropOptions[c.Drop]...) }

const filterDoc = "Passes the items for which an [expression](https://expr-lang.org/docs/language-definition) is true, such as `score > 0.01`. " +
	"A frame has the fields `score`, `index` (from 0), `time` (in seconds), `width`, `height`, `format`, `name`, `source`, `looked` and [`objects`](objects.md#filtering). A [record](records.md#expressions) has its own fields. Any other item is `item`."

type filterSettings struct {
	Keep string `yaml:",required,short" doc:"The expression."`
}

func filter(c filterSettings, at *site) (piece, error) {
	if at.in.is(records) {
		st, err := filterRecords(c.Keep)
		return piece{stage: st, out: at.in}, err
	}
	st, err := at.in.filter(c.Keep)
	if err == nil && at.in.is(frames) {
		err = at.reviewObjectUses(c.Keep)
	}
	return piece{stage: st, out: at.in}, err
}

type batchSettings struct {
	Size    int           `yaml:",required,short" min:"1" doc:"How many items make a batch."`
	MaxWait time.Duration `doc:"A batch leaves early this long after its first item. Without it, it waits until it is full."`
}

func batch(c batchSettings, at *site) (piece, error) {
	if at.in.batch == nil {
		return piece{}, fmt.Errorf("it gets %v, which cannot be batched", at.in)
	}
	return at.in.batch(c.Size, c.MaxWait), nil
}

func flatten(_ struct{}, at *site) (piece, error) {
	if at.in.flatten == nil {
		return piece{out: at.in}, fmt.Errorf("it takes what batch gives, but gets %v", at.in)
	}
	return at.in.flatten(), nil
}

const branchDoc = "Sends every item down a branch with a sink of its own, and also on to the next stage. " +
	"The slowest branch sets the pace, unless it starts with `latest` or a `queue` that drops."

type branchSettings struct {
	Stages []*tree.Node `ref:"stage" doc:"What is done in the branch."`
	Sink   *tree.Node   `yaml:",required" ref:"sink" doc:"Where the branch ends."`
}
