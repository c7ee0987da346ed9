package session

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sandboxrun.dev/runner/internal/protocol"
)

func announced(described protocol.Entry) protocol.Frame {
	return protocol.Frame{Kind: protocol.KindEntry, Payload: protocol.Marshal(described)}
}

func fileFrames(name string, content []byte) []protocol.Frame {
	frames := []protocol.Frame{announced(protocol.Entry{Path: name, Type: "file"})}
	for piece := range slices.Chunk(content, protocol.ChunkSize) {
		frames = append(frames, protocol.Frame{Kind: protocol.KindInput, Payload: piece})
	}
	return frames
}

func (c *testClient) upload(request protocol.Request, frames ...protocol.Frame) protocol.Done {
	request.Operation = "upload"
	upload := c.open(request)
	upload.feed(append(frames, protocol.Frame{Kind: protocol.KindInputEnd})...)
	return *upload.finish().answer
}

func describe(entries []protocol.Entry) string {
	var words []string
	for _, each := range entries {
		words = append(words, fmt.Sprintf("%s:%s:%d:%t", each.Path, each.Type, each.Bytes, each.Executable))
	}
	return strings.Join(words, " ")
}

func TestATreeSurvivesUploadAndDownload(t *testing.T) {
	client := connectClient(t, openSession(t))
	var large []byte
	for index := 0; len(large) < 6<<20; index++ {
		large = fmt.Appendln(large, index)
	}
	answer := client.upload(protocol.Request{Path: "new/", Name: "tree"}, slices.Concat(
		[]protocol.Frame{announced(protocol.Entry{Type: "folder"}), announced(protocol.Entry{Path: "link", Type: "link", Target: "/etc/passwd"})},
		fileFrames("deep/large", large), fileFrames("empty", nil),
		[]protocol.Frame{announced(protocol.Entry{Path: "tool", Type: "file", Executable: true}), {Kind: protocol.KindInput, Payload: []byte("#!")}},
	)...)
	if answer.Error != "" {
		t.Fatal(answer.Error)
	}
	top := "empty:file:0:false link:link:0:false tool:file:2:true"
	for _, row := range []struct {
		request          protocol.Request
		entries, content string
	}{
		{protocol.Request{Operation: "list", Path: "new/tree"}, "deep:folder:0:false " + top, ""},
		{protocol.Request{Operation: "read", Path: "new/tree/tool"}, ":file:2:true", "#!"},
		{protocol.Request{Operation: "download", Path: "new/tree", Globs: []string{"t*"}}, ":folder:0:false tool:file:2:true", "#!"},
		{
			protocol.Request{Operation: "download", Path: "new/tree"},
			fmt.Sprintf(":folder:0:false deep:folder:0:false deep/large:file:%d:false %s", len(large), top), string(large) + "#!",
		},
	} {
		got := client.open(row.request).finish()
		if describe(got.entries) != row.entries || string(got.stdout) != row.content || got.answer.Error != "" {
			t.Errorf("%s: got %s, %d bytes and %s", row.request.Operation, describe(got.entries), len(got.stdout), protocol.Marshal(got.answer))
		}
	}
}

func TestAnAbortedUploadLeavesTheOldFileAndNothingElse(t *testing.T) {
	s := openSession(t)
	client := connectClient(t, s)
	client.upload(protocol.Request{Path: "file"}, fileFrames("", []byte("old"))...)
	count := func() int {
		entries, _ := os.ReadDir(s.settings.WorkingDir)
		return len(entries)
	}
	upload := client.open(protocol.Request{Operation: "upload", Path: "file"})
	upload.feed(fileFrames("", []byte("half"))...)
	eventually(t, "the upload begins", func() bool { return count() == 2 })
	upload.send(protocol.KindAbort, nil)
	answer := upload.awaitDone().answer
	if content, _ := os.ReadFile(s.resolve("file")); answer.Error == "" || string(content) != "old" || count() != 1 {
		t.Errorf("got %s, %q and %d files", protocol.Marshal(answer), content, count())
	}
}

func TestAFailedTransferNamesItsCause(t *testing.T) {
	s := openSession(t)
	client := connectClient(t, s)
	if err := syscall.Mkfifo(s.resolve("pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, operation := range []string{"read", "download", "list"} {
		if answer := client.open(protocol.Request{Operation: operation, Path: "absent"}).finish().answer; answer.Errno != int(syscall.ENOENT) {
			t.Errorf("%s: got %s", operation, protocol.Marshal(answer))
		}
	}
	if answer := client.open(protocol.Request{Operation: "read", Path: "pipe"}).finish().answer; !strings.Contains(answer.Error, "not a regular file") {
		t.Errorf("got %s", protocol.Marshal(answer))
	}
	if answer := client.open(protocol.Request{Operation: "read", Path: "."}).finish().answer; answer.Errno != int(syscall.EISDIR) {
		t.Errorf("got %s", protocol.Marshal(answer))
	}
	if answer := client.upload(protocol.Request{Path: "pipe/file"}, fileFrames("", []byte("x"))...); answer.Errno != int(syscall.ENOTDIR) {
		t.Errorf("got %s", protocol.Marshal(answer))
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestStalledTransfersHoldNoBuffersAndBlockNoOther(t *testing.T) {
	const crowd = 100
	s := openSession(t)
	client := connectClient(t, s)
	content := bytes.Repeat([]byte("0123456789"), 30_000)
	if err := os.WriteFile(s.resolve("large"), content, 0o644); err != nil {
		t.Fatal(err)
	}
	var reads, writes []*call
	for index := range crowd {
		reads = append(reads, client.open(protocol.Request{Operation: "read", Path: "large"}))
		writes = append(writes, client.open(protocol.Request{Operation: "upload", Path: fmt.Sprint(index)}))
		writes[index].feed(fileFrames("", []byte(fmt.Sprint(index)))...)
	}
	for _, read := range reads {
		read.awaitNoCredit()
	}
	if answer := client.upload(protocol.Request{Path: "other"}, fileFrames("", content)...); answer.Error != "" {
		t.Error(answer.Error)
	}
	// What the reads have delivered so far is the test's own memory, so it is dropped before the measurement.
	for _, read := range reads {
		read.mutex.Lock()
		if !bytes.HasPrefix(content, read.stdout) {
			t.Error("a read has the wrong bytes")
		}
		read.frames, read.stdout = nil, nil
		read.mutex.Unlock()
	}
	stalled := liveHeap()
	for index := range crowd {
		writes[index].feed(protocol.Frame{Kind: protocol.KindInputEnd})
		writes[index].finish()
		written, _ := os.ReadFile(filepath.Join(s.settings.WorkingDir, fmt.Sprint(index)))
		if rest := reads[index].finish().stdout; !bytes.Equal(rest, content[protocol.ChunkSize:]) || string(written) != fmt.Sprint(index) {
			t.Fatalf("transfer %d: read %d more bytes, and wrote %q", index, len(rest), written)
		}
	}
	clear(client.calls)
	clear(reads)
	if each := (stalled - liveHeap()) / crowd; each > 32<<10 {
		t.Errorf("a stalled read and write hold %d bytes", each)
	}
}

func TestAWriteLeavesAFileAsOpeningItWould(t *testing.T) {
	s, home := openSession(t), t.TempDir()
	s.settings.Env = map[string]string{"HOME": home}
	client := connectClient(t, s)
	client.open(shell("mkdir real; touch tool secret real/target; chmod 750 tool; chmod 600 secret; ln secret twin; " +
		"ln -s real/target link; ln -s real/new dangling; mkfifo pipe")).expectOutput("")
	for _, path := range []string{"tool", "secret", "link", "dangling", "~/.rc", "./~"} {
		if answer := client.upload(protocol.Request{Path: path}, fileFrames("", []byte("x"))...); answer.Error != "" {
			t.Errorf("%s: %s", path, answer.Error)
		}
	}
	client.open(shell("stat -c %a tool secret; readlink link; cat twin real/* ~/.rc ./~; ls -A | wc -l")).expectOutput("750\n600\nreal/target\nxxxxx8\n")
	for _, path := range []string{"pipe", "real"} {
		if answer := client.upload(protocol.Request{Path: path}, fileFrames("", []byte("x"))...); answer.Error == "" {
			t.Errorf("%s was replaced", path)
		}
	}
}

func TestModesTimesAndLinksSurviveBothWays(t *testing.T) {
	client := connectClient(t, openSession(t))
	with := func(path, kind string, mode uint32, modified int64) protocol.Entry {
		return protocol.Entry{Path: path, Type: kind, Mode: &mode, Modified: &modified}
	}
	sent := []protocol.Entry{with("", "folder", 0o750, 1), with("key", "file", 0o600, 2e9+1), with("link", "link", 0o777, 3e9), with("shared", "file", 0o666, 0)}
	sent[2].Target = "key"
	var frames []protocol.Frame
	for _, each := range sent {
		frames = append(frames, announced(each))
	}
	// The second upload replaces what the first has created.
	for _, name := range []string{"tree", "twice", "twice"} {
		client.upload(protocol.Request{Path: name}, frames...)
	}
	client.open(shell("touch -r tree twice")).expectOutput("")
	client.open(shell("ln -s tree shortcut")).expectOutput("")
	for _, path := range []string{"tree", "twice", "shortcut"} {
		got := client.open(protocol.Request{Operation: "download", Path: path}).finish().entries
		if !bytes.Equal(protocol.Marshal(got), protocol.Marshal(sent)) {
			t.Errorf("%s: got %s", path, protocol.Marshal(got))
		}
	}
}
