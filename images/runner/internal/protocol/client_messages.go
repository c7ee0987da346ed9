package protocol

// The JSON payloads of an attachment. The client's side is in sandboxrun/client.

// Hello has no session in any other Pod, and the runner then hangs up.
type Hello struct {
	SessionUID string `json:"sessionUID"`
	// Of a run that names none.
	TimeoutSeconds int `json:"timeoutSeconds,omitempty"`
	// The runner understands STREAM frames.
	Multiplex bool `json:"multiplex,omitempty"`
}

type Request struct {
	Operation string `json:"operation"`
	// Of run, exec and follow.
	Job         StartRequest `json:"job"`
	StreamInput bool         `json:"streamInput"`
	Terminal    *WindowSize  `json:"terminal"`
	// Of exec: send READY when the command leaves the queue, as its timeout counts from then.
	ReportStart bool `json:"reportStart"`
	// Of upload, download, read and list.
	Path  string   `json:"path"`
	Name  string   `json:"name"`
	Globs []string `json:"globs"`
	// Of connect.
	Port uint16 `json:"port"`
}

// Done is the last frame of each operation.
type Done struct {
	Result *Result `json:"result,omitempty"`
	Error  string  `json:"error,omitempty"`
	Errno  int     `json:"errno,omitempty"`
}

// Entry announces a file, whose content follows until the next entry or the end.
type Entry struct {
	// Under the root of the transfer. Empty for the root itself.
	Path       string `json:"path"`
	Type       string `json:"type"` // file, folder, link or other
	Bytes      int64  `json:"bytes"`
	Executable bool   `json:"executable,omitempty"`
	Target     string `json:"target,omitempty"`
}

// WindowSize has the layout of struct winsize.
type WindowSize struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
	_, _    uint16
}
