package watchdog

import "net/netip"

// Event is something that has happened to a feeder.
type Event interface{ event() }

type (
	// Tick must come every [TickPeriod].
	Tick struct{}
	// Inspected answers an Inspect.
	Inspected struct{ Device Device }
	// Opened answers an Open. A device with a Problem was left closed.
	Opened struct{ Device Device }
	// Written answers a Write. Found is the version that was replaced if Stored is set. Otherwise it is the version whose
	// mark forbade the write, or the zero value after a failure.
	Written struct {
		Stored bool
		Found  Entry
	}
	// Nudged says that someone else seems to have changed the Lease.
	Nudged struct{}
	// Received is a packet, from whatever address.
	Received struct{ Packet Packet }
	// Stop asks for a clean shutdown, which ends with a Leave.
	Stop struct{}
)

// Action is something for the caller to do, in order.
type Action interface{ action() }

type (
	// Inspect looks at the device without opening it.
	Inspect struct{}
	// Open opens the device, sets its timeout and reads that back.
	Open struct{}
	// Feed restarts the device's countdown.
	Feed struct{}
	// Disarm stops the countdown, and closes the device.
	Disarm struct{}
	// Reset resets the machine at once. If that fails, the device does it a little later.
	Reset struct{}
	// Write stores the result of [Report.Replacing] by compare-and-swap, unless the Lease has a mark that [Mark.Fences]
	// this boot. It removes any other mark. The caller must answer within [WriteTimeout], and go on stepping meanwhile.
	Write struct{ Report Report }
	// Send sends a packet.
	Send struct {
		To     netip.AddrPort
		Packet Packet
	}
	// Leave ends the feeder. With Delete, it first deletes the version of the Lease that it wrote last.
	Leave struct{ Delete bool }
)

func (Tick) event()      {}
func (Inspected) event() {}
func (Opened) event()    {}
func (Written) event()   {}
func (Nudged) event()    {}
func (Received) event()  {}
func (Stop) event()      {}

func (Inspect) action() {}
func (Open) action()    {}
func (Feed) action()    {}
func (Disarm) action()  {}
func (Reset) action()   {}
func (Write) action()   {}
func (Send) action()    {}
func (Leave) action()   {}
