package supervisor

import (
	"encoding/binary"

	"sandboxrun.dev/runner/internal/protocol"
)

// capture keeps the first and the last half of a stream's limit, and counts the rest.
type capture struct {
	limit      int
	head, tail []byte
	total      int64
}

type chunk struct {
	offset int64
	data   []byte
}

func (c *capture) write(data []byte) {
	c.total += int64(len(data))
	headSize := c.limit / 2
	taken := min(len(data), headSize-len(c.head))
	c.head = append(c.head, data[:taken]...)
	c.tail = append(c.tail, data[taken:]...)
	if excess := len(c.tail) - (c.limit - headSize); excess > 0 {
		c.tail = c.tail[:copy(c.tail, c.tail[excess:])]
	}
}

// since returns the kept bytes from an offset on. They are valid until the next write.
func (c *capture) since(offset int64) []chunk {
	var chunks []chunk
	if offset < int64(len(c.head)) {
		chunks = append(chunks, chunk{offset, c.head[offset:]})
	}
	tailStart := c.total - int64(len(c.tail))
	if from := max(offset, tailStart); from < c.total {
		chunks = append(chunks, chunk{from, c.tail[from-tailStart:]})
	}
	return chunks
}

// outputFrame puts the bytes' offset in their stream before them, so that gaps and replays show.
func outputFrame(kind protocol.Kind, piece chunk) protocol.Frame {
	return protocol.Frame{Kind: kind, Payload: append(binary.BigEndian.AppendUint64(nil, uint64(piece.offset)), piece.data...)}
}
