package protocol

// This file has the JSON payloads about isolated cases, on both channels.

// CaseLimits are one case's. Zero means the sandbox's own limit.
type CaseLimits struct {
	WallMs       int64 `json:"wallMs"`
	CPUMs        int64 `json:"cpuMs"`
	MemoryBytes  int64 `json:"memoryBytes"`
	Processes    int64 `json:"processes"`
	ScratchBytes int64 `json:"scratchBytes"`
	// OutputBytes is how much of each of stdout and stderr is passed on.
	OutputBytes int64 `json:"outputBytes"`
}

// Isolation is what makes a job a case.
type Isolation struct {
	Limits  CaseLimits `json:"limits"`
	Preload []string   `json:"preload"`
	// Data are files that a compiler does not get, so that they do not make it run again.
	Data []InputFile `json:"data"`
	// Keep saves the working folder of a case that succeeds under this name. Shared names such a folder to show.
	Keep   string `json:"keep"`
	Shared string `json:"shared"`
}

// Batch is the cases of a SandboxRun. They share its code or command, its variables and its files.
type Batch struct {
	// Language is that of the run's source.
	Language *Language   `json:"language"`
	Setup    []string    `json:"setup"`
	Preload  []string    `json:"preload"`
	Checker  *Checker    `json:"checker"`
	Cases    []BatchCase `json:"cases"`
}

type Checker struct {
	Language Language   `json:"language"`
	Text     []byte     `json:"text"`
	Limits   CaseLimits `json:"limits"`
}

type BatchCase struct {
	Args   []string   `json:"args"`
	Stdin  []byte     `json:"stdin"`
	Limits CaseLimits `json:"limits"`
	// ReportedBytes is how much of stdout goes to the operator.
	ReportedBytes int `json:"reportedBytes"`
	// Answer is for the checker. Without a checker, the expected output stays with the operator.
	Answer []byte `json:"answer"`
}

// CaseReport tells the operator how one case of a batch ended.
type CaseReport struct {
	Index  int    `json:"index"`
	Result Result `json:"result"`
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	// Check is the checker's result, and Remarks the end of what it printed.
	Check   *Result `json:"check,omitempty"`
	Remarks []byte  `json:"remarks,omitempty"`
}
