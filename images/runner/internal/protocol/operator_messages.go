package protocol

// This file has the JSON payloads of the operator's channel. tests/messages holds them to the models in
// sandboxrun/protocol/runner.py.

type NetworkProof string

const (
	NetworkUntried     NetworkProof = "untried"
	NetworkUnreachable NetworkProof = "unreachable"
	NetworkOpen        NetworkProof = "open"
	NetworkProven      NetworkProof = "proven"
	NetworkSkipped     NetworkProof = "skipped"
)

type Warmup string

const (
	WarmupPreparing Warmup = "preparing"
	WarmupReady     Warmup = "ready"
	WarmupFailed    Warmup = "failed"
)

// PrepareRequest asks for a process to be started ahead of its run: Python if Interpreter is set.
type PrepareRequest struct {
	Instance    string            `json:"instance"`
	Interpreter []string          `json:"interpreter"`
	Preload     []string          `json:"preload"`
	Env         map[string]string `json:"env"`
	Trust       *Trust            `json:"trust"`
	WorkingDir  string            `json:"workingDir"`
}

type Language struct {
	Command  []string `json:"command"`
	FileName string   `json:"fileName"`
	// Stateful is true for Python, whose interpreter a session keeps between runs.
	Stateful bool `json:"stateful"`
	// For cases, Compile builds the file once, and Run starts what it has built.
	Compile []string `json:"compile"`
	Run     []string `json:"run"`
}

// OpenRequest turns an unused sandbox into a session, for good.
type OpenRequest struct {
	Instance        string              `json:"instance"`
	SessionUID      string              `json:"sessionUID"`
	Env             map[string]string   `json:"env"`
	Trust           *Trust              `json:"trust"`
	WorkingDir      string              `json:"workingDir"`
	Languages       map[string]Language `json:"languages"`
	DefaultLanguage string              `json:"defaultLanguage"`
	Limits          Limits              `json:"limits"`
	Resumed         bool                `json:"resumed"`
}

// State is sent first on every connection, and again whenever it changes.
type State struct {
	Instance    string       `json:"instance"`
	BootID      string       `json:"bootID"`
	Network     NetworkProof `json:"network"`
	Filtered    bool         `json:"filtered"`
	Fault       string       `json:"fault,omitempty"`
	RunUID      string       `json:"runUID,omitempty"`
	Started     bool         `json:"started"`
	Warmup      Warmup       `json:"warmup,omitempty"`
	WarmupError string       `json:"warmupError,omitempty"`
	SessionUID  string       `json:"sessionUID,omitempty"`
	Busy        bool         `json:"busy,omitempty"`     // the run has no result yet
	Attached    bool         `json:"attached,omitempty"` // a client is at work, or was a moment ago
	// Isolates says that the runner understands a batch.
	Isolates bool `json:"isolates,omitempty"`
	// SettingUp is true while the runner copies a template's files, restores a snapshot or starts the engine.
	SettingUp  bool   `json:"settingUp,omitempty"`
	SetupError string `json:"setupError,omitempty"`
	// Detached says that the code's network namespace has no way out.
	Detached bool `json:"detached,omitempty"`
	// SaveID is the payload of the latest SAVE, which is done unless Saving is set.
	SaveID    string `json:"saveID,omitempty"`
	Saving    bool   `json:"saving,omitempty"`
	SaveError string `json:"saveError,omitempty"`
}

type InputFile struct {
	Path       string `json:"path"`
	Content    []byte `json:"content"`
	Executable bool   `json:"executable"`
}

type Limits struct {
	TimeoutSeconds int `json:"timeoutSeconds"`
	StdoutBytes    int `json:"stdoutBytes"`
	StderrBytes    int `json:"stderrBytes"`
	OutputsBytes   int `json:"outputsBytes"`
}

// Source is code that the runner decides how to run: in a kernel, or from a file.
type Source struct {
	Language   string `json:"language"`
	Text       []byte `json:"text"`
	Standalone bool   `json:"standalone"`
	Display    bool   `json:"display"`
	// Interpreter is set only outside a session. It is the Python command, followed by a file's name.
	Interpreter []string `json:"interpreter"`
}

type StartRequest struct {
	RunName string `json:"runName"`
	// With a source, Command holds only its arguments.
	Source     *Source           `json:"source"`
	Instance   string            `json:"instance"`
	RunUID     string            `json:"runUID"`
	Command    []string          `json:"command"`
	Env        map[string]string `json:"env"`
	Trust      *Trust            `json:"trust"`
	Stdin      []byte            `json:"stdin"`
	Files      []InputFile       `json:"files"`
	WorkingDir string            `json:"workingDir"`
	Outputs    []string          `json:"outputs"`
	Limits     Limits            `json:"limits"`
	Batch      *Batch            `json:"batch"`
	// User is USER[:GROUP], in a sandbox with root.
	User string `json:"user"`
}

type Outcome string

const (
	Exited        Outcome = "exited"
	Signaled      Outcome = "signaled"
	TimedOut      Outcome = "timedOut"
	Cancelled     Outcome = "cancelled"
	NotFound      Outcome = "notFound"
	NotExecutable Outcome = "notExecutable"
	NotStarted    Outcome = "notStarted"
)

type OutputFile struct {
	Path    string `json:"path"`
	Bytes   int64  `json:"bytes"`
	Content []byte `json:"content,omitempty"`
	Omitted bool   `json:"omitted,omitempty"`
}

const PlainText = "text/plain"

// Format is one form of a thing that a cell displayed.
type Format struct {
	Type    string `json:"type"` // a MIME type
	Content []byte `json:"content,omitempty"`
	Omitted bool   `json:"omitted,omitempty"`
}

// Bundle is one thing that a cell displayed.
type Bundle struct {
	Formats []Format `json:"formats,omitempty"`
	// Figure is the place of its PNG among the figures, from 1.
	Figure int `json:"figure,omitempty"`
}

type Result struct {
	RunUID           string       `json:"runUID"`
	Outcome          Outcome      `json:"outcome"`
	ExitCode         *int         `json:"exitCode,omitempty"`
	Signal           int          `json:"signal,omitempty"`
	Error            string       `json:"error,omitempty"`
	RunMs            int64        `json:"runMs"`
	CPUMs            int64        `json:"cpuMs"`
	PeakMemoryBytes  int64        `json:"peakMemoryBytes"`
	ProcessesFull    bool         `json:"processesFull,omitempty"`
	ScratchFull      bool         `json:"scratchFull,omitempty"`
	DiskFull         bool         `json:"diskFull,omitempty"`
	MemoryKill       bool         `json:"memoryKill,omitempty"`
	Outputs          []OutputFile `json:"outputs,omitempty"`
	OutputsTruncated bool         `json:"outputsTruncated,omitempty"`
	StateLost        bool         `json:"stateLost,omitempty"`
	Value            string       `json:"value,omitempty"`
	Figures          []OutputFile `json:"figures,omitempty"`
	Results          []Bundle     `json:"results,omitempty"`
	ResultsOmitted   int          `json:"resultsOmitted,omitempty"`
	// OutOfMemory says that this very job was ended for memory, or that its allocation was refused.
	OutOfMemory bool `json:"outOfMemory,omitempty"`
	// The rest is for cases. SetupFailed says that this is the result of a setup or a compiler, and not of the code.
	CPUExceeded bool  `json:"cpuExceeded,omitempty"`
	SetupFailed bool  `json:"setupFailed,omitempty"`
	StdoutBytes int64 `json:"stdoutBytes,omitempty"`
	StderrBytes int64 `json:"stderrBytes,omitempty"`
}

// Succeeded is true of code that exited with 0, within its limits.
func (r *Result) Succeeded() bool {
	return r.Outcome == Exited && *r.ExitCode == 0 && !r.OutOfMemory && !r.CPUExceeded
}

func Unstarted(err error) Result {
	return Result{Outcome: NotStarted, Error: ErrorText(err)}
}

// ErrorText bounds an error, which may quote a path or command of any length.
func ErrorText(err error) string {
	text := err.Error()
	return text[:min(len(text), 2000)]
}

// Trust is the file of certificates that the variables of network mode Proxy point to.
type Trust struct {
	Path        string `json:"path"`
	Authorities string `json:"authorities"`
	PublicRoots string `json:"publicRoots"`
}

func (s *State) IsUnused() bool { return s.RunUID == "" && s.SessionUID == "" }

func (s *State) IsReady() bool {
	return s.Filtered && !s.SettingUp && s.SetupError == "" && (s.Warmup == "" || s.Warmup == WarmupReady)
}
