package isolation

import (
	_ "embed"
	"fmt"
	"net"
	"reflect"
	"slices"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
	"sandboxrun.dev/runner/internal/warm"
)

//go:embed template.py
var templateSource string

const (
	// Preloads may write caches, which no case sees.
	templateScratchBytes = 16 << 20
	// The last case's result is sent first.
	forkAheadDelay = 2 * time.Millisecond
	hookFolder     = staging + "/hook"
	// TemplateTimeout bounds a template's start, with its preloads.
	TemplateTimeout = time.Minute
)

// Template is a Python that has imported its preloads, and forks itself for each case. It never gets a case's code or
// input, and sees none of the files that the sandbox's code can write.
type Template struct {
	*warm.Standby
	view    *View
	control *net.UnixConn
	// spare is the enclosure that ForkAhead is making, with the confinement of the latest case.
	spare  chan *Enclosure
	latest calls
}

// StartTemplate's error may wrap a *process.LaunchError.
func (v *View) StartTemplate(tree *process.Tree, request protocol.PrepareRequest) (*Template, error) {
	child, err := process.StartChild(func(files []uintptr) (*process.Handle, error) {
		setup := slices.Concat(v.enter(len(files)), v.cover(templateScratchBytes), v.hideMounts())
		setup.mkdir(hookFolder)
		for name, source := range map[string]string{"sitecustomize.py": warm.StartupHook, "sandboxrun_template.py": templateSource} {
			setup.open(hookFolder+"/"+name, syscall.O_WRONLY|syscall.O_CREAT)
			setup.writeAndClose(len(files), "writing "+name, source)
		}
		return tree.Start(func() (int, error) { return forkIsolated("launch", files, setup) })
	})
	if err != nil {
		return nil, err
	}
	_ = child.HookReports.SetReadDeadline(time.Now().Add(TemplateTimeout))
	standby, err := warm.Hold(child, hookFolder, request, warm.AtOnce)
	if err != nil {
		return nil, err
	}
	defer child.Close()
	started := &Template{Standby: standby, view: v}
	if started.control, err = asConnection(child.HookSocket); err != nil {
		child.Process.Kill()
		return nil, err
	}
	return started, nil
}

// Close kills the template, and frees its spare.
func (t *Template) Close() {
	t.kill()
	if ready := t.takeSpare(); ready != nil {
		ready.closeUnused()
	}
}

// kill takes the template's case along.
func (t *Template) kill() {
	t.Child.Process.Kill()
	t.control.Close()
	select {
	case <-t.Child.Process.Done:
	case <-time.After(killTimeout):
	}
}

// Fork makes an enclosure whose first process goes on as the template's `python main.py`. A template that fails is killed.
func (t *Template) Fork(layout Layout) (*Enclosure, error) {
	confinement, err := t.view.confine(layout)
	if err != nil {
		return nil, err
	}
	if ready := t.takeSpare(); ready != nil {
		if len(ready.Exited) == 0 && reflect.DeepEqual(confinement, t.latest) {
			return ready, nil
		}
		ready.Kill()
		ready.closeUnused()
	}
	t.latest = confinement
	return t.fork(confinement)
}

// ForkAhead prepares the next case's enclosure, in the hope that it is laid out like the last, which must have ended.
func (t *Template) ForkAhead() {
	spare, confinement := make(chan *Enclosure, 1), t.latest
	t.spare = spare
	time.AfterFunc(forkAheadDelay, func() {
		if forked, err := t.fork(confinement); err == nil {
			spare <- forked
		}
		close(spare)
	})
}

func (t *Template) takeSpare() (ready *Enclosure) {
	if t.spare != nil {
		ready, t.spare = <-t.spare, nil
	}
	return ready
}

func (t *Template) fork(confinement calls) (*Enclosure, error) {
	var setup calls
	setup.add("leaving the template's process group", syscall.SYS_SETSID)
	setup.add("making namespaces", syscall.SYS_UNSHARE, newOwnSpace)
	setup = append(setup, confinement...)
	forked := &Enclosure{view: t.view, template: t, ancestor: t.Child.Process.PID, kill: func() { _, _ = t.control.Write([]byte{0}) }}
	err := forked.open(func(files []uintptr) (calls, error) {
		rights := syscall.UnixRights(int(files[0]), int(files[1]), int(files[2]), int(files[socketFD]))
		if _, _, err := t.control.WriteMsgUnix([]byte{0}, rights, nil); err != nil {
			return nil, fmt.Errorf("reaching the template: %w", err)
		}
		_ = forked.socket.SetWriteDeadline(time.Now().Add(startTimeout))
		defer forked.socket.SetWriteDeadline(time.Time{})
		return setup, send(forked.socket, setup.encode())
	})
	if err != nil {
		t.kill()
	}
	return forked, err
}

func (t *Template) launchOrder(program Program) []byte {
	var last calls
	last.limit(process.LineageResource, uint64(program.Mark), ^uint64(0))
	for resource, limit := range process.ResourceLimits(program.Processes, program.FileBytes) {
		last.limit(resource, limit, limit)
	}
	last.add("becoming dumpable", syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 1)
	return slices.Concat(last.encode(), []byte("\n"), t.Interpreter.Order(program.Command, program.Env))
}
