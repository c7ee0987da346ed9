package session

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/entries"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/mux"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

const cpuSampleTime = 100 * time.Millisecond

// onEntries answers in lines of JSON, as output.
func (op *operation) onEntries(s *Session) (err error) {
	asked, path := op.Entries, s.resolve(op.Path)
	files := &entries.Files{AttributePrefix: asked.AttributePrefix}
	if asked.Action == "account" {
		return op.sendUsage(s, path, 0, s.ensureHome(asked.User, path))
	}
	if asked.User != "" {
		if files.Owner, err = process.LookUpUser(asked.User); err != nil {
			return err
		}
	}
	switch asked.Action {
	case "stat":
	case "mkdir":
		err = files.MakeFolder(path)
	case "move":
		err, path = files.Move(path, s.resolve(asked.Target)), s.resolve(asked.Target)
	case "store":
		err = files.Store(path, asked.Attributes, func(file io.Writer) error {
			_, err := op.client.WriteTo(admittedWriter{s.host, file})
			return err
		})
	case "remove":
		return os.RemoveAll(path)
	case "list":
		return files.List(path, asked.Depth, func(facts entries.Facts) error { return op.sendLine(facts) })
	case "usage":
		return op.sendUsage(s, path, cpuSampleTime, nil)
	default:
		return op.onWatcher(s, path, files)
	}
	if err != nil {
		return err
	}
	facts, err := files.Describe(path)
	if err != nil {
		return err
	}
	return op.sendLine(facts)
}

func (op *operation) sendLine(message any) error {
	_, err := op.client.Writer(protocol.KindOut).Write(append(protocol.Marshal(message), '\n'))
	return err
}

type admittedWriter struct {
	host   *job.Host
	target io.Writer
}

func (w admittedWriter) Write(data []byte) (int, error) {
	if err := w.host.AdmitWrite(len(data)); err != nil {
		return 0, err
	}
	return w.target.Write(data)
}

func (s *Session) ensureHome(name, home string) error {
	if s.host.HasRoot {
		return process.AddUser(name, home)
	}
	_, err := os.Stat(home)
	return err
}

// sendUsage tells the sandbox's size, and its use over the given time.
func (op *operation) sendUsage(s *Session, path string, sample time.Duration, failure error) error {
	if failure != nil {
		return failure
	}
	var used time.Duration
	if sample > 0 {
		used = -cpuOfAll()
		time.Sleep(sample)
		used += cpuOfAll()
	}
	var disk syscall.Statfs_t
	_ = syscall.Statfs(path, &disk)
	diskBytes := int64(disk.Blocks) * disk.Bsize
	usedBytes := diskBytes - int64(disk.Bfree)*disk.Bsize
	if quota := s.host.Quota; quota != nil {
		diskBytes = min(diskBytes, quota.DiskBytes)
	}
	cpus, _ := strconv.Atoi(s.settings.Env["GOMAXPROCS"])
	room := s.measureRoom(nil)
	return op.sendLine(map[string]int64{
		"cpus": int64(cpus), "cpuPercent": int64(100 * max(used, 0) / max(sample, 1)), "memoryBytes": room.memoryLimit,
		"usedMemoryBytes": max(room.memoryLimit-room.freeMemory, 0), "diskBytes": diskBytes, "usedDiskBytes": min(usedBytes, diskBytes),
	})
}

func cpuOfAll() (total time.Duration) {
	for _, listed := range process.List() {
		total += listed.Cpu + listed.ChildrensCpu
	}
	return total
}

// onWatcher begins a watcher, takes its events, or ends it. With follow, a new one sends its events, and ends with its
// client.
func (op *operation) onWatcher(s *Session, path string, files *entries.Files) (err error) {
	id := op.ID
	switch op.Entries.Action {
	case "unwatch":
		return s.watchers.Remove(id)
	case "watch":
		if !op.Entries.Describe {
			files = nil
		}
		if id, err = s.watchers.Add(path, op.Entries.Recursive, files); err != nil {
			return err
		}
		if err = op.sendLine(map[string]string{"id": id}); !op.Follow {
			return err
		}
		defer func() { _ = s.watchers.Remove(id) }()
	case "events":
	default:
		return fmt.Errorf("this session's runner has no action %q", op.Entries.Action)
	}
	watcher, err := s.watchers.Find(id)
	for err == nil {
		var events []entries.Event
		events, err = watcher.Take()
		for _, event := range events {
			if err := op.sendLine(event); err != nil {
				return err
			}
		}
		if !op.Follow || err != nil {
			break
		}
		select {
		case <-watcher.Changed:
		case <-op.client.Aborted:
			return mux.ErrAborted
		}
	}
	return err
}
