package watchdog

import (
	"encoding/binary"
	"errors"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
)

// Kind is what a packet says.
type Kind uint8

// A feeder sends an Ask, and its peer answers with a Grant or, if the asker is marked, with a Refuse.
const (
	Ask Kind = iota
	Grant
	Refuse
)

// Packet needs no guard against replay: an old Grant is a permit that has ended, and a Refuse stays true.
type Packet struct {
	Kind Kind
	From peers.NodeID
	// Asked is when the Ask was sent, on its sender's clock. The answer repeats it.
	Asked clock.Instant
	Seal  peers.Seal
}

const (
	// magic starts every packet. Its last byte is the version of the format.
	magic = "TNW1"
	// PacketSize is the size of every packet.
	PacketSize = sealedSize + len(peers.Seal{})
	sealedSize = len(magic) + 1 + 2*8
)

// ErrNoPacket is the error for bytes that no feeder of this release has sent.
var ErrNoPacket = errors.New("the datagram is not a feeder's packet")

// Bytes returns the packet as it is sent.
func (p Packet) Bytes() []byte { return append(p.appendSealed(nil), p.Seal[:]...) }

func (p Packet) appendSealed(data []byte) []byte {
	data = binary.BigEndian.AppendUint64(append(append(data, magic...), byte(p.Kind)), uint64(p.From))
	return binary.BigEndian.AppendUint64(data, uint64(p.Asked)) //nolint:gosec // No bit is lost.
}

func (p Packet) sealWith(sealer *peers.Sealer) peers.Seal {
	var buffer [sealedSize]byte
	return sealer.Seal(p.appendSealed(buffer[:0]))
}

// ParsePacket reads a datagram. The Feeder checks its Seal.
func ParsePacket(data []byte) (p Packet, err error) {
	if len(data) != PacketSize || string(data[:len(magic)]) != magic || Kind(data[len(magic)]) > Refuse {
		return p, ErrNoPacket
	}
	_, err = binary.Decode(data[len(magic):], binary.BigEndian, &p)
	return p, err
}
