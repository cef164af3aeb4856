package peers

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"github.com/tenure/tenure/internal/clock"
)

// Mark is a random number that stands for one write of a Lease. Zero stands for none.
type Mark uint32

// NodeID stands for a node's name, so that every packet has the same size.
type NodeID uint64

// IDOf returns the NodeID of a node.
func IDOf(node string) NodeID {
	sum := sha256.Sum256([]byte(node))
	return NodeID(binary.BigEndian.Uint64(sum[:]))
}

// Packet is a ping. It also answers the last one that came the other way.
type Packet struct {
	// Urgent asks for an answer at once, and not only with the receiver's next ping.
	Urgent bool
	From   NodeID
	// Sequence rises with each packet that a witness sends, so that none can be replayed.
	Sequence uint64
	// Sent is on the sender's clock. Echo is on the receiver's: it repeats Sent of the newest packet that the sender has
	// had from there, and is zero if there was none.
	Sent, Echo clock.Instant
	// Stored is the mark of the sender's last write that was acknowledged, and Latest that of the last which it began.
	Stored, Latest Mark
	// Lapses counts how often the sender has found the receiver silent.
	Lapses uint32
	Seal   Seal
}

const (
	// magic starts every packet. Its last byte is the version of the format.
	magic = "TNP2"
	// PacketSize is the size of every packet.
	PacketSize = sealedSize + len(Packet{}.Seal)
	sealedSize = len(magic) + 1 + 4*8 + 3*4
)

// ErrNoPacket is the error for bytes that no witness of this release has sent.
var ErrNoPacket = errors.New("the datagram is not a witness's packet")

// Bytes returns the packet as it is sent.
func (p Packet) Bytes() []byte {
	return append(p.appendSealed(make([]byte, 0, PacketSize)), p.Seal[:]...)
}

// appendSealed appends the part of the packet that its Seal covers.
func (p Packet) appendSealed(data []byte) []byte {
	if data = append(data, magic+"\x00"...); p.Urgent {
		data[len(data)-1] = 1
	}
	//nolint:gosec // No bit is lost.
	for _, number := range [...]uint64{uint64(p.From), p.Sequence, uint64(p.Sent), uint64(p.Echo)} {
		data = binary.BigEndian.AppendUint64(data, number)
	}
	for _, number := range [...]uint32{uint32(p.Stored), uint32(p.Latest), p.Lapses} {
		data = binary.BigEndian.AppendUint32(data, number)
	}
	return data
}

// ParsePacket reads a datagram. The Observer checks its Seal.
func ParsePacket(data []byte) (Packet, error) {
	if len(data) != PacketSize || string(data[:len(magic)]) != magic || data[len(magic)] > 1 {
		return Packet{}, ErrNoPacket
	}
	// binary.Decode would be shorter, but its reflection costs as much as checking the seal.
	order, numbers := binary.BigEndian, data[len(magic)+1:]
	return Packet{
		Urgent:   data[len(magic)] == 1,
		From:     NodeID(order.Uint64(numbers)),
		Sequence: order.Uint64(numbers[8:]),
		Sent:     clock.Instant(order.Uint64(numbers[16:])), //nolint:gosec // No bit is lost.
		Echo:     clock.Instant(order.Uint64(numbers[24:])), //nolint:gosec // No bit is lost.
		Stored:   Mark(order.Uint32(numbers[32:])),
		Latest:   Mark(order.Uint32(numbers[36:])),
		Lapses:   order.Uint32(numbers[40:]),
		Seal:     Seal(data[sealedSize:]),
	}, nil
}

// sealWith returns the Seal that the packet has between the sealer's two witnesses.
func (p Packet) sealWith(sealer *Sealer) Seal {
	var buffer [sealedSize]byte
	return sealer.Seal(p.appendSealed(buffer[:0]))
}
