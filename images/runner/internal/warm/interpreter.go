package warm

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

var (
	// The loader, libc, Python or native libraries read these variables, which sitecustomize.py cannot observe.
	startupVariable = regexp.MustCompile(`^(_?PYTHON|__PYVENV|LD_|LC_|LANG|LOCPATH|TZ|MALLOC_|GLIBC_|GCONV_|TERM|OPENSSL_|SSL_|` +
		`G?OMP_|KMP_|OPENBLAS_|GOTO|BLIS_|MKL_|NPY_|ARROW_|RUST_|RAYON_|CUDA_|TF_|XLA_|FONTCONFIG_|FREETYPE_|HDF5_)`)
	// Libraries look for such files in the working folder when they are imported.
	settingsFile = regexp.MustCompile(`^\.|rc$|\.(cfg|conf|ini|toml|dist-info|egg-info)$`)
)

// Interpreter describes a Python that is paused in its start-up: its command, and the variables and modules that it has
// used.
type Interpreter struct {
	command, preloads []string
	workingDir        string
	env               map[string]string

	modules, variables []string
	// keeper is the ID of the process that holds a pool's interpreter's memory past its exit, or zero.
	keeper       int
	bareBytes    int64
	preloadUsage process.Usage
}

// parseReport reads the hook's report: entries of a kind, a space and a value, with the CPU time last.
func (held *Interpreter) parseReport(report string) error {
	for entry := range strings.SplitSeq(report, "\x00") {
		kind, value, _ := strings.Cut(entry, " ")
		number, _ := strconv.ParseInt(value, 10, 64)
		switch kind {
		case "error":
			return errors.New(value)
		case "module":
			held.modules = append(held.modules, value)
		case "variable":
			held.variables = append(held.variables, value)
		case "keeper":
			held.keeper = int(number)
		case "bare":
			held.bareBytes = number
		case "memory":
			held.preloadUsage.PeakMemoryBytes = number
		case "cpu":
			held.preloadUsage.Cpu = time.Duration(number) * time.Millisecond
			return nil
		}
	}
	return errors.New("the interpreter ended before it was ready")
}

func (held *Interpreter) additions(env map[string]string) map[string]string {
	added := map[string]string{}
	for name, value := range env {
		if old, set := held.env[name]; !set || old != value {
			added[name] = value
		}
	}
	return added
}

// Order is what the hook needs to go on as this command: the further arguments and variables.
func (held *Interpreter) Order(command []string, env map[string]string) []byte {
	arguments := command[len(held.command):]
	words := slices.Concat([]string{strconv.Itoa(len(arguments))}, arguments, process.EnvironmentList(held.additions(env)))
	return []byte(strings.Join(words, "\x00"))
}

// Sizes are the bytes of the bare interpreter, and those that its preloads added.
func (held *Interpreter) Sizes() (bare, preloads int64) {
	return held.bareBytes, held.preloadUsage.PeakMemoryBytes
}

// NameLibraries says which of the preloads are libraries. Standard modules read no settings from files or variables of theirs.
func (held *Interpreter) NameLibraries(libraries []string) { held.preloads = libraries }

// CanServe is true if nothing about the run could have changed how the interpreter or a preload started.
func (held *Interpreter) CanServe(request protocol.StartRequest, env map[string]string) bool {
	sameCommand := len(request.Command) >= len(held.command) && slices.Equal(request.Command[:len(held.command)], held.command)
	if !sameCommand || request.WorkingDir != held.workingDir {
		return false
	}
	for name := range held.additions(env) {
		if held.dependsOnVariable(name) {
			return false
		}
	}
	return !slices.ContainsFunc(request.Files, func(file protocol.InputFile) bool { return held.dependsOnFile(file.Path) })
}

// IsStartupVariable tells the variables that change how any Python starts.
func IsStartupVariable(name string) bool { return startupVariable.MatchString(name) }

func (held *Interpreter) dependsOnVariable(name string) bool {
	_, overridden := held.env[name]
	namedForPreload := slices.ContainsFunc(held.preloads, func(module string) bool {
		top, _, _ := strings.Cut(module, ".")
		return strings.HasPrefix(name, strings.ToUpper(top)+"_")
	})
	return overridden || namedForPreload || IsStartupVariable(name) || slices.Contains(held.variables, name)
}

func (held *Interpreter) dependsOnFile(path string) bool {
	relative, _ := filepath.Rel(held.workingDir, path)
	top, _, inFolder := strings.Cut(relative, "/")
	module, extension, _ := strings.Cut(top, ".")
	importable := (inFolder && extension == "") || extension == "py" || extension == "pyc" || strings.HasSuffix(top, ".so")
	// With PYTHONPATH, Python itself may look in the working folder as it starts.
	startup := held.env["PYTHONPATH"] != "" && relative != held.command[len(held.command)-1]
	return startup || (importable && slices.Contains(held.modules, module)) || (len(held.preloads) > 0 && settingsFile.MatchString(top))
}

// IsPython tells whether the interpreter was started with this command, followed by a file's name.
func (held *Interpreter) IsPython(command []string) bool {
	return slices.Equal(held.command[:len(held.command)-1], command)
}
