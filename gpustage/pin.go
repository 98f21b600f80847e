package gpustage

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/penstock-go/penstock/buffers"
	"github.com/penstock-go/penstock/cuda"
	"github.com/penstock-go/penstock/internal/driver"
	"github.com/penstock-go/penstock/internal/pool"
)

// pins is how a stage gets host memory pinned.
type pins struct {
	stats     *stats
	registrar pool.Registrar
	regions   [][]byte // the caller's, registered for the run
}

// A registrar pins memory for all devices, so there is one for the process. It has a driver only because
// tests swap drivers.
type registrar struct{ driver *driver.Driver }

// pinDevice is the device whose context new registrations keep alive: one that a stage is using anyway.
var pinDevice atomic.Int64

func (registrar) Register(memory []byte) (undo func(), err error) {
	unregister, err := register(memory)
	return func() { _ = unregister() }, err // the pool gives the block up whatever the driver says
}

func register(memory []byte) (undo func() error, err error) {
	ctx, err := cuda.Open(int(pinDevice.Load()))
	if err != nil {
		return nil, err
	}
	if err := ctx.Register(memory); err != nil {
		return nil, cmp.Or(err, ctx.Close())
	}
	return func() error {
		unregistered.Add(1)
		return cmp.Or(ctx.Unregister(memory), ctx.Close())
	}, nil
}

// unregistered counts the registrations that have ended, each of which may have freed an address for other memory.
var unregistered atomic.Int64

// addresses remembers where one device's kernels reach registered memory, which takes three calls to ask.
type addresses struct {
	known map[uintptr]cuda.Ptr
	as    int64 // of this count of unregistered
}

func (a *addresses) find(ctx *cuda.Context, host []byte) (p cuda.Ptr, err error) {
	const most = 1024
	if now := unregistered.Load(); a.known == nil || now != a.as || len(a.known) > most {
		a.known, a.as = map[uintptr]cuda.Ptr{}, now
	}
	key := uintptr(unsafe.Pointer(&host[0]))
	if p = a.known[key]; p == 0 {
		if p, err = ctx.Mapped(host); err == nil {
			a.known[key] = p
		}
	}
	return p, err
}

// cannotPin reports whether err says that memory cannot be pinned, rather than that something is broken.
func cannotPin(err error) bool {
	return errors.Is(err, cuda.ErrOutOfMemory) || hasCode(err, driver.OperatingSystem, driver.NotSupported, driver.AlreadyRegistered)
}

// has reports whether data, which lies in buf if that is not nil, is pinned. It pins buf if it can.
func (p *pins) has(data []byte, buf *buffers.Buffer) (bool, error) {
	if buf == nil || !within(data, buf.Bytes()) { // a user may have pointed Pix elsewhere
		for _, region := range p.regions {
			if within(data, region) {
				return true, nil
			}
		}
		return false, nil
	}
	pinned, err := (*pool.Handle)(buf).Pin(p.registrar)
	switch {
	case cannotPin(err):
		p.stats.warn("pinning", "the driver cannot pin more memory, so items go through staging copies")
		return false, nil
	case !pinned && err == nil:
		p.stats.warn("budget", "the budget for pinned memory is used up, so items go through staging copies; see buffers.SetPinnedBudget")
	}
	return pinned, err
}

func within(part, whole []byte) bool {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(part))) - uintptr(unsafe.Pointer(unsafe.SliceData(whole)))
	return offset <= uintptr(len(whole)) && uintptr(len(part)) <= uintptr(len(whole))-offset
}

// lent counts the runs that have each piece of their callers' memory registered, which the driver allows once.
var lent = struct {
	sync.Mutex
	loans map[loanKey]*loan
}{loans: map[loanKey]*loan{}}

type loanKey struct {
	start *byte
	size  int
}

type loan struct {
	runs int
	undo func() error
}

func (p *pins) open(device int, regions [][]byte) error {
	pinDevice.Store(int64(device))
	current, err := driver.Current()
	if err != nil {
		return err
	}
	p.registrar = registrar{current}
	lent.Lock()
	defer lent.Unlock()
	for _, region := range regions {
		key := loanKey{&region[0], len(region)}
		if lent.loans[key] == nil {
			undo, err := register(region)
			if cannotPin(err) {
				p.stats.warn("registered", fmt.Sprintf("your memory cannot be pinned, so items go through staging copies: %v", err))
				continue
			} else if err != nil {
				return err
			}
			lent.loans[key] = &loan{undo: undo}
		}
		lent.loans[key].runs++
		p.regions = append(p.regions, region)
	}
	return nil
}

func (p *pins) close() (err error) {
	lent.Lock()
	defer lent.Unlock()
	for _, region := range p.regions {
		key := loanKey{&region[0], len(region)}
		l := lent.loans[key]
		if l.runs--; l.runs == 0 {
			delete(lent.loans, key)
			err = cmp.Or(err, l.undo())
		}
	}
	p.regions = nil
	return err
}
