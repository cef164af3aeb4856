package peers

import (
	"crypto/ecdh"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"hash"
)

// Key is a process's public X25519 key. Each start of a process makes a new one.
type Key [32]byte

// MarshalText writes the key in base64.
func (k Key) MarshalText() ([]byte, error) { return base64.StdEncoding.AppendEncode(nil, k[:]), nil }

// UnmarshalText reads what MarshalText wrote.
func (k *Key) UnmarshalText(text []byte) error {
	decoded, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(decoded) != len(k) {
		return errors.New("a key is 32 bytes in base64")
	}
	*k = Key(decoded)
	return nil
}

// PrivateKey is the secret that goes with a Key.
type PrivateKey struct{ key *ecdh.PrivateKey }

// NewPrivateKey needs a seed that is random and secret.
func NewPrivateKey(seed [32]byte) PrivateKey {
	key, _ := ecdh.X25519().NewPrivateKey(seed[:]) // Only a wrong length is an error.
	return PrivateKey{key}
}

// Public returns the Key to publish.
func (k PrivateKey) Public() Key { return Key(k.key.PublicKey().Bytes()) }

// SealerFor returns nil if the peer's key is not a usable one.
func (k PrivateKey) SealerFor(peer Key) *Sealer {
	public, _ := ecdh.X25519().NewPublicKey(peer[:]) // Only a wrong length is an error.
	shared, err := k.key.ECDH(public)
	if err != nil {
		return nil
	}
	return &Sealer{mac: hmac.New(sha256.New, shared)}
}

// Seal shows that a packet's sender has the key which only it and the receiver can work out.
type Seal [16]byte

// Equal takes the same time whatever the seals are.
func (s Seal) Equal(other Seal) bool { return hmac.Equal(s[:], other[:]) }

// Sealer seals the packets between two processes. It is not safe for concurrent use.
type Sealer struct {
	mac    hash.Hash
	buffer []byte
}

// Seal returns the seal of these bytes.
func (s *Sealer) Seal(data []byte) Seal {
	s.mac.Reset()
	s.buffer = append(s.buffer[:0], data...) // The copy lets the caller's bytes stay on its stack.
	s.mac.Write(s.buffer)
	s.buffer = s.mac.Sum(s.buffer[:0])
	return Seal(s.buffer)
}
