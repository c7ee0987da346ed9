// Package cases runs isolated cases: it prepares each one's files and program, holds it to its limits, and reports its
// use. Package isolation makes the namespaces.
package cases

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/isolation"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/memory"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

// commonModules are in every template. Solutions import them often, and each takes a new Python milliseconds.
var commonModules = strings.Fields(`array bisect collections copy dataclasses datetime decimal enum fractions functools
	heapq itertools json math operator random re statistics string traceback typing`)

// Runner runs one sandbox's cases. Its caller must run one at a time.
type Runner struct {
	host       *job.Host
	env        map[string]string
	workingDir string
	// timeout is for a compiler, and for a case that has none.
	timeout time.Duration

	view     *isolation.View
	template *isolation.Template
	// templateKey is the interpreter and preloads of the template, or of one that could not start.
	templateKey string
	store       store
	// failedBuild is the key of the last program that did not compile.
	failedBuild string
}

// New takes the variables that all cases share, and the sandbox's working folder.
func New(host *job.Host, env map[string]string, workingDir string, timeout time.Duration) *Runner {
	return &Runner{host: host, env: env, workingDir: workingDir, timeout: timeout}
}

// Longest is how long Run may take, with a template's start and a compiler.
func (r *Runner) Longest(limits protocol.CaseLimits) time.Duration {
	return isolation.TemplateTimeout + r.timeout + r.wallTime(limits)
}

func (r *Runner) wallTime(limits protocol.CaseLimits) time.Duration {
	return cmp.Or(time.Duration(limits.WallMs)*time.Millisecond, r.timeout)
}

// attempt is one case, resolved down to a command.
type attempt struct {
	*job.Job
	limits protocol.CaseLimits
	shared []string
	// interpreter is the start of a command that a template can serve, with its preloads.
	interpreter, preload []string
	// keep is called with the working folder of a case that has succeeded.
	keep func(folder string) error
}

// Run runs a job as a case. The language is that of its source.
func (r *Runner) Run(work *job.Job, language *protocol.Language, how protocol.Isolation) protocol.Result {
	own := *work
	next := &attempt{Job: &own, limits: how.Limits, preload: how.Preload}
	if how.Shared != "" {
		kept := r.store.find(how.Shared)
		if kept == nil {
			return protocol.Unstarted(errors.New("the files of its setup are gone"))
		}
		next.shared = []string{kept.folder}
	}
	if how.Keep != "" {
		next.keep = func(folder string) error { return r.store.save(&entry{key: how.Keep, isPinned: true}, folder) }
	}
	if work.Source != nil {
		own.Files = append(slices.Clone(work.Files), r.sourceFile(work, language))
		own.Command = slices.Concat(language.Command, []string{language.FileName}, work.Command)
		if language.Stateful {
			next.interpreter = own.Command[:len(language.Command)+1]
		}
		if len(language.Compile) > 0 {
			built := r.compile(next, language)
			if built.failure != nil {
				_, _ = work.Stderr.Write(built.errors)
				return *built.failure
			}
			own.Command, next.shared = slices.Concat(language.Run, work.Command), append(next.shared, built.folder)
		}
	}
	own.Files = slices.Concat(own.Files, how.Data)
	return r.carryOut(next)
}

func (r *Runner) sourceFile(work *job.Job, language *protocol.Language) protocol.InputFile {
	return protocol.InputFile{Path: filepath.Join(r.workingDir, language.FileName), Content: work.Source.Text}
}

// compile builds a program once for all the cases that have the same source, files and variables. It is a case of its
// own, so its time and memory do not count against theirs.
func (r *Runner) compile(next *attempt, language *protocol.Language) *entry {
	command := append(slices.Clone(language.Compile), language.FileName)
	built := &entry{key: keyOf(command, next.Files, next.Env, next.shared)}
	if known := r.store.find(built.key); known != nil {
		return known
	}
	printed := &excerpt{room: maxCompilerOutput}
	compiler := &job.Job{Stdout: printed, Stderr: printed, Cancel: next.Cancel, Starting: next.Starting}
	compiler.Command, compiler.Files, compiler.Env = command, next.Files, next.Env
	ending := r.carryOut(&attempt{Job: compiler, shared: next.shared, keep: func(folder string) error { return r.store.save(built, folder) }})
	if !ending.Succeeded() {
		ending.SetupFailed = ending.Outcome != protocol.Cancelled && ending.Outcome != protocol.NotStarted
		ending.StdoutBytes, ending.StderrBytes = 0, int64(len(printed.kept))
		// On a busy node, the next try may be in time.
		if built.failure, built.errors = &ending, printed.kept; ending.SetupFailed && (ending.Outcome != protocol.TimedOut || r.failedBuild == built.key) {
			r.store.add(built)
		}
		r.failedBuild = built.key
	}
	return built
}

func (r *Runner) carryOut(next *attempt) protocol.Result {
	if r.host.HasRoot {
		return protocol.Unstarted(errors.New("a case needs a read-only image, and so a sandbox without privileges"))
	}
	if err := r.resolveLimits(&next.limits); err != nil {
		return protocol.Unstarted(err)
	}
	env := process.Environment(r.env)
	maps.Copy(env, next.Env)
	layout := isolation.Layout{ScratchBytes: next.limits.ScratchBytes, Shared: next.shared}
	for _, file := range next.Files {
		if slices.Contains(layout.OwnFiles, file.Path) {
			return protocol.Unstarted(fmt.Errorf("two of its files, the code's own among them, are named %s", file.Path))
		}
		layout.OwnFiles = append(layout.OwnFiles, file.Path)
	}
	inside, template, err := r.enclose(next, layout, env)
	if err != nil {
		return protocol.Unstarted(err)
	}
	defer inside.Close()
	if template != nil {
		defer template.ForkAhead()
	}
	stdout, stderr := limited(next.Stdout, next.limits.OutputBytes), limited(next.Stderr, next.limits.OutputBytes)
	pumps := []*process.Pump{process.StartPump(inside.Stdout, stdout), process.StartPump(inside.Stderr, stderr)}
	folder, _ := inside.Path(r.workingDir)
	if err := writeInputs(inside, folder, next.Files); err != nil {
		inside.Kill()
		return protocol.Unstarted(err)
	}
	before := files.TakeSnapshot(folder, next.Outputs)

	if memory.IsUnderGVisor() && uint64(next.limits.Processes) < r.host.Processes {
		keepSpareThreads()
	}
	gauge := &meter{inside: inside, limits: next.limits}
	if template != nil {
		gauge.leastBytes, gauge.preloadBytes = template.Interpreter.Sizes()
	}
	program := isolation.Program{
		Command: next.Command, Env: env, Processes: uint64(next.limits.Processes), FileBytes: r.host.FileBytes, Mark: process.NewLineage(),
	}
	watched := r.host.Memory.BeginCase(program.Mark)
	defer watched.End()
	next.Starting()
	ending := r.host.Cgroup.WatchKills(func() protocol.Result {
		gauge.start()
		inside.Launch(program)
		go next.FeedInput(inside.Stdin)
		return gauge.supervise(r.wallTime(next.limits), next.Cancel, watched)
	})
	for _, stream := range pumps {
		stream.Redirect(io.Discard)
	}
	ending.StdoutBytes, ending.StderrBytes = stdout.total, stderr.total
	next.WorkingDir = folder
	next.AddOutputs(&ending, before)
	if next.keep != nil && ending.Succeeded() {
		if err := next.keep(folder); err != nil {
			return (&process.LaunchError{Outcome: protocol.NotExecutable, Text: protocol.ErrorText(err)}).Result()
		}
	}
	return ending
}

// resolveLimits gives a case the sandbox's limits where it has none, and refuses larger ones.
func (r *Runner) resolveLimits(limits *protocol.CaseLimits) error {
	scratch := int64(r.host.FileBytes)
	if volume := (syscall.Statfs_t{}); len(r.host.Scratch) > 0 && syscall.Statfs(r.host.Scratch[0], &volume) == nil && volume.Blocks > 0 {
		scratch = min(scratch, int64(volume.Blocks)*volume.Bsize)
	}
	for name, limit := range map[string][2]int64{
		"memory":    {limits.MemoryBytes, r.memoryLimit()},
		"processes": {limits.Processes, int64(r.host.Processes)},
		"scratch":   {limits.ScratchBytes, scratch},
	} {
		if asked, most := limit[0], limit[1]; asked < 0 || (most > 0 && asked > most) {
			return fmt.Errorf("its limit on %s is %d, and the sandbox has only %d", name, asked, most)
		}
	}
	limits.Processes, limits.ScratchBytes = cmp.Or(limits.Processes, int64(r.host.Processes)), cmp.Or(limits.ScratchBytes, scratch)
	return nil
}

func (r *Runner) memoryLimit() int64 {
	if r.host.Memory != nil {
		return r.host.Memory.Limit()
	}
	_, limit := r.host.Cgroup.FreeMemory()
	return limit
}

// enclose makes a case's namespaces from the sandbox's current mounts. It tries again if they change meanwhile.
func (r *Runner) enclose(next *attempt, layout isolation.Layout, env map[string]string) (*isolation.Enclosure, *isolation.Template, error) {
	const maxTries = 3
	for try := 1; ; try++ {
		if err := r.refreshView(); err != nil {
			return nil, nil, err
		}
		inside, template, err := r.encloseInView(next, layout, env)
		if err == nil || try == maxTries || !r.view.IsStale() {
			return inside, template, err
		}
	}
}

// refreshView replaces a stale view, and drops the template that was started in it.
func (r *Runner) refreshView() (err error) {
	if r.view == nil || r.view.IsStale() {
		r.dropTemplate()
		r.view, err = isolation.NewView(r.workingDir, r.host.Home, os.TempDir(), r.host.CasesShareProc)
	}
	return err
}

func (r *Runner) dropTemplate() {
	if r.template != nil {
		r.template.Close()
	}
	r.template, r.templateKey = nil, ""
}

// encloseInView forks the template if the fork would behave like a new interpreter, and otherwise prepares for a command.
func (r *Runner) encloseInView(next *attempt, layout isolation.Layout, env map[string]string) (*isolation.Enclosure, *isolation.Template, error) {
	// Other code may have killed or stopped the template, so a new one gets a try too.
	for try := 1; next.interpreter != nil && !r.view.HidesFromTemplate(r.env); try++ {
		template, err := r.templateFor(next.interpreter, next.preload)
		if err != nil {
			return nil, nil, err
		}
		request := protocol.StartRequest{Command: next.Command, WorkingDir: r.workingDir, Files: slices.Clone(next.Files)}
		for _, folder := range next.shared {
			request.Files = append(request.Files, files.Importable(folder, r.workingDir)...)
		}
		if template == nil || !template.Interpreter.CanServe(request, env) {
			break
		}
		inside, err := template.Fork(layout)
		if err == nil || try == 2 {
			return inside, template, err
		}
	}
	inside, err := r.view.ForCommand(r.host.Tree, layout)
	return inside, nil, err
}

// templateFor returns nil for an interpreter that cannot be one, such as a Python without ctypes.
func (r *Runner) templateFor(interpreter, preload []string) (*isolation.Template, error) {
	key := keyOf(interpreter, preload)
	if key == r.templateKey && (r.template == nil || !r.template.Child.Process.HasEnded()) {
		return r.template, nil
	}
	r.dropTemplate()
	var err error
	r.template, err = r.view.StartTemplate(r.host.Tree, protocol.PrepareRequest{
		Interpreter: interpreter, Preload: slices.Concat(commonModules, preload), Env: r.env, WorkingDir: r.workingDir,
	})
	if r.templateKey = key; err != nil && len(preload) > 0 {
		r.templateKey = ""
		return nil, fmt.Errorf("the preload failed: %w", err)
	}
	if r.template != nil {
		r.template.Interpreter.NameLibraries(preload)
	}
	return r.template, nil
}

func writeInputs(inside *isolation.Enclosure, folder string, inputs []protocol.InputFile) error {
	for _, file := range inputs {
		shown := file.Path
		path, err := inside.Path(shown)
		if file.Path = path; err == nil {
			err = files.WriteInputs(folder, []protocol.InputFile{file})
		}
		if errno := syscall.Errno(0); errors.As(err, &errno) {
			return fmt.Errorf("writing %s: %w", shown, errno)
		} else if err != nil {
			return err
		}
	}
	return nil
}
