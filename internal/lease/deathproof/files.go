// Package deathproof keeps the files by which a candidate can prove that a holder's process has ended.
//
// A holder locks a file, and only then names it after its term. The kernel keeps that lock until the process has ended,
// along with every process that has inherited the lock. So whoever can lock the named file has proof of death. A
// missing file proves nothing, and neither does a copy, or a file that another user could have written.
//
// Package candidate decides what a proof allows. This package works on Linux only, and proves nothing elsewhere.
package deathproof

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
)

// Files are the files of one Lease's terms.
type Files struct{ folder, prefix string }

// For returns the files of a Lease. Their folder is under /dev/shm, which a pod keeps when a container restarts.
func For(namespace, name string) Files {
	return Files{folder: fmt.Sprint("/dev/shm/tenure-", os.Geteuid()), prefix: digest(namespace+"/"+name) + "-"}
}

func (f Files) path(term string) string { return filepath.Join(f.folder, f.prefix+digest(term)) }

// digest makes a part of a file's name from text that anyone who may write the Lease can choose.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

type lockKey struct{}

// WithLock puts a term's locked file in the context of its work.
func WithLock(ctx context.Context, lock *os.File) context.Context {
	return context.WithValue(ctx, lockKey{}, lock)
}

// LockFrom returns the term's locked file, or nil. The death of this process proves nothing while another process has
// that file open. The file is read-only, and is closed when the work has returned.
func LockFrom(ctx context.Context) *os.File {
	lock, _ := ctx.Value(lockKey{}).(*os.File)
	return lock
}
