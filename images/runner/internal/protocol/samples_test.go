package protocol

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

// The Python tests read the same files.
const samplesFolder = "../../../../tests/messages"

// unsetFields lists the fields that have their zero value, at any depth.
func unsetFields(path string, value reflect.Value) (unset []string) {
	if value.IsZero() {
		return []string{path}
	}
	switch value.Kind() {
	case reflect.Pointer:
		return unsetFields(path, value.Elem())
	case reflect.Slice, reflect.Map:
		for _, item := range value.Seq2() {
			unset = append(unset, unsetFields(path, item)...)
		}
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(value.Type()) {
			if field.IsExported() {
				unset = append(unset, unsetFields(path+"."+field.Name, value.FieldByIndex(field.Index))...)
			}
		}
	}
	return unset
}

func readSample(t *testing.T, name string, targets ...any) {
	text, err := os.ReadFile(filepath.Join(samplesFolder, name+".json"))
	for _, target := range targets {
		if err == nil {
			err = json.Unmarshal(text, target)
		}
	}
	if err != nil {
		t.Fatal(name, err)
	}
}

func TestEachMessageHasExactlyTheFieldsOfItsSample(t *testing.T) {
	for name, message := range map[string]any{
		"state": new(State), "result": new(Result), "start": new(StartRequest), "prepare": new(PrepareRequest), "open": new(OpenRequest),
		"hello": new(Hello), "request": new(Request), "done": new(Done), "entry": new(Entry), "resize": new(WindowSize),
		"case": new(CaseReport),
	} {
		var sample, written map[string]any
		readSample(t, name, message, &sample)
		if err := json.Unmarshal(Marshal(message), &written); err != nil || !reflect.DeepEqual(written, sample) {
			t.Errorf("%s.json comes back as %s", name, Marshal(message))
		}
		if unset := unsetFields("", reflect.ValueOf(message)); len(unset) > 0 {
			t.Errorf("%s.json does not set %v", name, unset)
		}
	}
}

func TestKindsAndWordsAreThoseOfTheSample(t *testing.T) {
	type vocabulary struct {
		Kinds   map[string]Kind
		Outcome []Outcome
		Network []NetworkProof
		Warmup  []Warmup
	}
	var sample vocabulary
	readSample(t, "vocabulary", &sample)
	ours := vocabulary{
		Kinds: map[string]Kind{
			"STATE": KindState, "STDOUT": KindStdout, "STDERR": KindStderr, "RESULT": KindResult, "CASE": KindCase,
			"START": KindStart, "CANCEL": KindCancel, "EXIT": KindExit, "PREPARE": KindPrepare, "OPEN": KindOpen, "SAVE": KindSave,
			"HELLO": KindHello, "OUT": KindOut, "ERR": KindErr, "DONE": KindDone, "CREDIT": KindCredit, "READY": KindReady,
			"REQUEST": KindRequest, "INPUT": KindInput, "INPUT_END": KindInputEnd, "ABORT": KindAbort, "RESIZE": KindResize,
			"ENTRY": KindEntry, "STREAM": KindStream,
		},
		Outcome: []Outcome{Exited, Signaled, TimedOut, Cancelled, NotFound, NotExecutable, NotStarted},
		Network: []NetworkProof{NetworkUntried, NetworkUnreachable, NetworkOpen, NetworkProven, NetworkSkipped},
		Warmup:  []Warmup{"", WarmupPreparing, WarmupReady, WarmupFailed},
	}
	if !reflect.DeepEqual(ours, sample) {
		t.Errorf("got %v, want %v", ours, sample)
	}
}
