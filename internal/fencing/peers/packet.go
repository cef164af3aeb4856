package peers

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
)

// Secret is a random value that belongs to one write of a Lease.
type Secret [16]byte

// Mark is the hash of a Secret.
type Mark string

// Mark returns what stands for the secret on Leases.
func (s Secret) Mark() Mark {
	sum := sha256.Sum256(s[:])
	return Mark(hex.EncodeToString(sum[:8]))
}

// NodeID stands for a node's name, so that every packet has the same size.
type NodeID [8]byte

// IDOf returns the NodeID of a node.
func IDOf(node string) NodeID {
	sum := sha256.Sum256([]byte(node))
	return NodeID(sum[:8])
}

// Packet is a ping or its answer. The two have the same size, so an answer to a forged ping amplifies nothing.
type Packet struct {
	IsAnswer bool
	// From and To keep a pod that has inherited a dead witness's address from answering in its place.
	From, To NodeID
	// Nonce is random in a ping, and its answer repeats it.
	Nonce uint64
	// Stored is the secret of the sender's last write that was acknowledged, and Latest that of the last which it began.
	Stored, Latest Secret
}

const (
	// magic starts every packet. Its last byte is the version of the format.
	magic = "TNP1"
	// PacketSize is the size of every packet.
	PacketSize = len(magic) + 1 + 2*len(NodeID{}) + 8 + 2*len(Secret{})
)

// ErrNoPacket is the error for bytes that no witness of this release has sent.
var ErrNoPacket = errors.New("the datagram is not a witness's packet")

// Bytes returns the packet as it is sent.
func (p Packet) Bytes() []byte {
	data, _ := binary.Append([]byte(magic), binary.BigEndian, p) // Every field has a fixed size.
	return data
}

// ParsePacket reads a datagram.
func ParsePacket(data []byte) (p Packet, err error) {
	if len(data) != PacketSize || string(data[:len(magic)]) != magic || data[len(magic)] > 1 {
		return p, ErrNoPacket
	}
	_, err = binary.Decode(data[len(magic):], binary.BigEndian, &p)
	return p, err
}
