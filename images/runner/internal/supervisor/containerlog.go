package supervisor

import (
	"bytes"
	"io"
	"sync"
)

// The runtime stores a timestamp and a stream name with each line. Uncounted, they would turn
// 8 MiB of `yes` into 180 MiB of the node's disk.
const lineOverhead = 46

const logFullNotice = "\n[sandboxrun: the log is cut here, at the class's output.logBytes]\n"

// containerLog copies output to the container's own streams, within one budget for both.
type containerLog struct {
	mutex sync.Mutex
	room  int
	full  bool
}

func (log *containerLog) write(target io.Writer, data []byte) {
	log.mutex.Lock()
	defer log.mutex.Unlock()
	if log.full || log.room == 0 {
		return
	}
	fitting := 0
	for line := range bytes.Lines(data) {
		cost := len(line)
		if line[len(line)-1] == '\n' {
			cost += lineOverhead
		}
		if log.full = cost >= log.room; log.full {
			break
		}
		log.room -= cost
		fitting += len(line)
	}
	// The log is a convenience. The result does not depend on it, so errors are dropped.
	_, _ = target.Write(data[:fitting])
	if log.full {
		_, _ = io.WriteString(target, logFullNotice)
	}
}
