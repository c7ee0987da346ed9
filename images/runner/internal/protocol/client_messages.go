package protocol

// This file has the JSON payloads of a client's channel. tests/messages holds them to the SDK.

// Hello is the runner's first frame. In a Pod that is no session it is empty, and the runner then hangs up.
type Hello struct {
	SessionUID string `json:"sessionUID"`
	// TimeoutSeconds applies to a run that has no timeout of its own.
	TimeoutSeconds int `json:"timeoutSeconds,omitempty"`
	// Multiplex says that the runner understands STREAM frames.
	Multiplex bool `json:"multiplex,omitempty"`
}

type Request struct {
	Operation string `json:"operation"`
	// These are for run, case, exec, follow and spawn.
	Job         StartRequest `json:"job"`
	StreamInput bool         `json:"streamInput"`
	Terminal    *WindowSize  `json:"terminal"`
	// ReportStart asks for READY when an exec leaves the queue, as its timeout counts from then.
	ReportStart bool `json:"reportStart"`
	// Case is for the operation of that name.
	Case Isolation `json:"case"`
	// These are for upload, download, read and list.
	Path  string   `json:"path"`
	Name  string   `json:"name"`
	Globs []string `json:"globs"`
	// Form is for snapshot.
	Form SnapshotForm `json:"form"`
	// Port is for connect.
	Port uint16 `json:"port"`
	// These are for background processes. CloseInput is for spawn and send, Follow for output, and Signal for kill.
	ID         string `json:"id"`
	CloseInput bool   `json:"closeInput"`
	Follow     bool   `json:"follow"`
	Signal     int    `json:"signal"`
	// Note is for spawn, and comes back in each description of the process.
	Note string `json:"note"`
	// Paced makes a process wait for the client that follows its output, so that none is lost. It is for output, and for
	// a spawn that such a client is about to follow. FromEnd leaves out what is kept.
	Paced   bool `json:"paced"`
	FromEnd bool `json:"fromEnd"`
	// Context names one of several interpreters, for run and reset. Detailed asks a cell for its error and data as fields.
	Context  string `json:"context"`
	Detailed bool   `json:"detailed"`
	// Entries is for the operation of that name, which also uses Path, ID and Follow.
	Entries EntriesRequest `json:"entries"`
}

type EntriesRequest struct {
	Action string `json:"action"`
	// User owns what is made.
	User   string `json:"user"`
	Target string `json:"target"`
	Depth  int    `json:"depth"`
	// These two are for a watch. Describe adds the entry to each event.
	Recursive bool `json:"recursive"`
	Describe  bool `json:"describe"`
	// Only the extended attributes with this prefix are read and written.
	AttributePrefix string            `json:"attributePrefix"`
	Attributes      map[string]string `json:"attributes"`
}

// SnapshotForm is what a client wants a snapshot for.
type SnapshotForm string

const (
	Changes SnapshotForm = "changes"
	// Template is a layer for the image, and WholeImage one that needs no other.
	Template   SnapshotForm = "template"
	WholeImage SnapshotForm = "whole"
)

// Done is the last frame of each operation.
type Done struct {
	Result *Result `json:"result,omitempty"`
	Error  string  `json:"error,omitempty"`
	Errno  int     `json:"errno,omitempty"`
	// Processes has the background processes that the operation was about.
	Processes []ProcessInfo `json:"processes,omitempty"`
	// OutputCut says that some output of a background process was no longer kept.
	OutputCut bool `json:"outputCut,omitempty"`
	// Image follows a snapshot.
	Image *ImageInfo `json:"image,omitempty"`
}

// ImageInfo is what an image needs beside its layers.
type ImageInfo struct {
	Architecture string   `json:"architecture"`
	Env          []string `json:"env"`
}

type ProcessInfo struct {
	ID      string   `json:"id"`
	PID     int      `json:"pid"`
	Command []string `json:"command"`
	Note    string   `json:"note,omitempty"`
	// StartTime is in seconds since 1970.
	StartTime int64 `json:"startTime"`
	// Result is set once the process has ended.
	Result *Result `json:"result,omitempty"`
}

// Entry announces a file, whose content follows until the next entry or the end.
type Entry struct {
	// Path is relative to the root of the transfer, and empty for the root itself.
	Path       string `json:"path"`
	Type       string `json:"type"` // file, folder, link or other
	Bytes      int64  `json:"bytes"`
	Executable bool   `json:"executable,omitempty"`
	Target     string `json:"target,omitempty"`
	// Mode has the permission bits, and Modified is in nanoseconds since 1970. Older peers send neither.
	Mode     *uint32 `json:"mode,omitempty"`
	Modified *int64  `json:"modified,omitempty"`
}

// WindowSize has the layout of struct winsize.
type WindowSize struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
	_, _    uint16
}
