package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

const sealBytes = 512

// ErrDamaged is the error for a snapshot that does not match its seal.
var ErrDamaged = errors.New("the snapshot is cut short or corrupt")

// tally counts the bytes of an archive. A cut between two entries leaves a valid tar, so only the seal shows it.
type tally struct {
	length   int64
	checksum uint32
}

func (t *tally) Write(data []byte) (int, error) {
	t.length, t.checksum = t.length+int64(len(data)), crc32.Update(t.checksum, crc32.IEEETable, data)
	return len(data), nil
}

func (t *tally) seal() []byte {
	block := make([]byte, sealBytes)
	copy(block, fmt.Sprintf("sandboxrun-snapshot 1 %d %08x\n", t.length, t.checksum))
	return block
}

// verify wants the seal, and nothing after it.
func (t *tally) verify(rest io.Reader) error {
	block, err := io.ReadAll(io.LimitReader(rest, sealBytes+1))
	if err == nil && !bytes.Equal(block, t.seal()) {
		return ErrDamaged
	}
	return err
}
