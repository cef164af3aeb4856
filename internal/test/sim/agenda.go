package sim

import (
	"container/heap"
	"time"
)

type appointment struct {
	at    time.Duration
	order int
	do    func()
}

// agenda is a heap. What is due at the same time happens in the order in which it was added.
type agenda struct {
	items []appointment
	added int
}

func (a *agenda) Len() int      { return len(a.items) }
func (a *agenda) Swap(i, j int) { a.items[i], a.items[j] = a.items[j], a.items[i] }
func (a *agenda) Push(item any) { a.items = append(a.items, item.(appointment)) }

func (a *agenda) Less(i, j int) bool {
	x, y := &a.items[i], &a.items[j]
	return x.at < y.at || x.at == y.at && x.order < y.order
}

func (a *agenda) Pop() any {
	a.items = a.items[:len(a.items)-1]
	return nil
}

// After arranges for something to happen once this much time has passed.
func (h *History) After(d time.Duration, do func()) {
	h.agenda.added++
	heap.Push(&h.agenda, appointment{h.Now + max(0, d), h.agenda.added, do})
}

// Advance moves the time on to the next thing that After has arranged, and does it. It reports whether there was any.
func (h *History) Advance() bool {
	if h.agenda.Len() == 0 {
		return false
	}
	next := h.agenda.items[0]
	heap.Pop(&h.agenda)
	h.Now = next.at
	next.do()
	return true
}
