package gpustage

import (
	"errors"
	"fmt"
	"slices"
)

// maxInstead bounds how deep ops may put others in their place, to catch one that does so for ever.
const maxInstead = 16

// A planner builds one route.
type planner struct {
	*route
	program *program
	gpu     bool
	whyCPU  string
	written []store // what the fields of the item hold so far
	current store
	start   int // the first step of the segment being planned
}

func (p *program) plan(key []Shape, gpu bool, whyCPU string) (*route, error) {
	pl := planner{route: &route{key: slices.Clone(key)}, program: p, gpu: gpu, whyCPU: whyCPU}
	for i := range p.segments {
		if err := pl.segment(&p.segments[i]); err != nil {
			return nil, err
		}
	}
	for _, st := range pl.steps {
		if err := pl.runnable(st.Plan); err != nil {
			return nil, fmt.Errorf("op %q %w", st.name, err)
		}
	}
	pl.stores = pl.written
	pl.analyse()
	return pl.route, nil
}

func (pl *planner) segment(seg *segment) error {
	pl.start = len(pl.steps)
	if held := pl.held(seg.from); held != nil {
		pl.current = *held
		pl.metas = append(pl.metas, metaSource{parent: held.meta})
	} else {
		shape := Shape{elem: seg.from.elem}
		if i := slices.Index(pl.program.shaped, seg.from); i >= 0 {
			shape = pl.key[i]
		}
		pl.current.value = pl.load(&seg.from, shape, 0)
		pl.metas = append(pl.metas, metaSource{from: &seg.from})
	}
	pl.current.meta = len(pl.metas) - 1
	if err := pl.ops(seg.ops, 0); err != nil {
		return err
	}
	if shape := pl.values[pl.current.value].shape; !seg.to.accepts(shape) {
		return fmt.Errorf("the ops give %v, but the stage must give %v", shape, seg.to)
	}
	pl.write(store{seg.to, pl.current.value, pl.current.meta})
	return nil
}

func (pl *planner) held(p port) *store {
	for i := range pl.written {
		if pl.written[i].port == p {
			return &pl.written[i]
		}
	}
	return nil
}

func (pl *planner) write(s store) {
	if held := pl.held(s.port); held != nil {
		*held = s
	} else {
		pl.written = append(pl.written, s)
	}
}

// load returns the value for what an item brings at a port, which is copied in only once.
func (pl *planner) load(from *port, shape Shape, most int) int {
	if i := slices.IndexFunc(pl.values, func(v value) bool { return v.from != nil && *v.from == *from && v.most == most }); i >= 0 {
		return i
	}
	return pl.add(value{shape: shape, from: from, most: most})
}

func (pl *planner) add(v value) int {
	v.elemSize, v.last = v.shape.elemSize(), -1
	if v.shape.IsFrame() {
		v.bytes = v.shape.Size()
	}
	pl.values = append(pl.values, v)
	return len(pl.values) - 1
}

func (pl *planner) ops(ops []Op, depth int) error {
	for _, op := range ops {
		plan, err := pl.ask(op, depth)
		if err != nil {
			return opError{op.Name, err}
		}
		if plan.replaced {
			err = pl.ops(plan.instead, depth+1)
		} else {
			err = pl.step(op, plan)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ask has an op plan for the current value, and checks its answer.
func (pl *planner) ask(op Op, depth int) (Plan, error) {
	if depth > maxInstead {
		return Plan{}, errors.New("it keeps putting other ops in its place")
	}
	if err := pl.program.checkOp(op); err != nil {
		return Plan{}, err
	}
	in := pl.values[pl.current.value].shape
	plan, err := op.Plan(in)
	switch {
	case err != nil || plan.replaced:
		return plan, err
	case plan.Out.elem != nil:
		err = checkElem(plan.Out.elem)
	case plan.Out == Shape{} || plan.Counted:
		err = errors.New("its plan needs an Out, which only a slice can be if it is Counted")
	default:
		plan.Out, err = Frames(plan.Out.Layout), plan.Out.Check()
	}
	switch {
	case err != nil:
	case plan.InPlace && (plan.Out != in || plan.Len != nil):
		err = fmt.Errorf("it works in place, so it must give the %v that it gets", in)
	case plan.Result < 0 || plan.State < 0 || (plan.State > 0 && op.State == nil):
		err = errors.New("its plan has a negative size, or a State although the op has none")
	case op.State != nil && plan.State == 0 && len(op.State.core().first) == 0:
		err = errors.New("its state has neither a first value nor a size in the plan")
	}
	return plan, err
}

func (pl *planner) runnable(plan Plan) error {
	switch {
	case pl.gpu && plan.Launch == nil:
		return errors.New("cannot run on a GPU; give it a Launch, or the stage Device(CPU)")
	case !pl.gpu && plan.Go == nil:
		return fmt.Errorf("has no Go twin, and the stage runs on the CPU: %s", pl.whyCPU)
	}
	return nil
}

func (pl *planner) step(op Op, plan Plan) error {
	st := &step{Plan: plan, name: op.Name, in: pl.current.value, result: -1, meta: pl.current.meta, state: -1}
	if op.State != nil {
		st.state = slices.Index(pl.program.states, op.State.core())
		if st.state < 0 || slices.ContainsFunc(pl.steps, func(other *step) bool { return other.state == st.state }) {
			return fmt.Errorf("op %q: its state must be that of the op that it stands in for, and be used once", op.Name)
		}
	}
	pl.connectSides(op, st)
	if plan.Result > 0 {
		st.result = pl.add(value{shape: Slices[byte](), most: plan.Result, zeroed: true, leaves: true})
	}
	for pl.absorb(st) {
		continue // what it has become may suit the step before that
	}
	st.out = pl.add(value{shape: st.Out, maker: st.name, counted: plan.Counted})
	pl.current.value = st.out
	pl.steps = append(pl.steps, st)
	return nil
}

func (pl *planner) connectSides(op Op, st *step) {
	for _, read := range op.Reads {
		s := read.core()
		var v int
		if held := pl.held(s.port); held != nil {
			v = held.value
		} else {
			v = pl.load(&s.port, Shape{elem: s.port.elem}, s.most)
		}
		st.reads, st.sides = append(st.reads, v), append(st.sides, sideValue{s, v})
	}
	for _, written := range op.Writes {
		s := written.core()
		v := pl.add(value{shape: Shape{elem: s.port.elem}, maker: op.Name, most: s.most, counted: s.port.kind != scalar, zeroed: s.port.kind == scalar})
		st.writes, st.sides = append(st.writes, v), append(st.sides, sideValue{s, v})
		pl.write(store{s.port, v, st.meta})
	}
}

func (st *step) simple() bool {
	return st.state < 0 && st.result < 0 && len(st.sides) == 0 && st.Out.IsFrame()
}

// absorb has st take the place of the step before it, and of that step's result, if their plans fuse.
func (pl *planner) absorb(st *step) bool {
	if len(pl.steps) == pl.start {
		return false
	}
	before := pl.steps[len(pl.steps)-1]
	if before.Fuse == nil || !before.simple() || !st.simple() {
		return false
	}
	both, ok := before.Fuse(st.Plan)
	if !ok || pl.runnable(both) != nil {
		return false
	}
	both.Out, both.Meta = st.Out, inTurn(before.Meta, st.Meta)
	st.Plan, st.name, st.in = both, before.name+"+"+st.name, before.in
	pl.steps, pl.values = pl.steps[:len(pl.steps)-1], pl.values[:before.out]
	return true
}

func inTurn[T any](first, second func(T)) func(T) {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return func(v T) { first(v); second(v) }
}
