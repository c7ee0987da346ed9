// Package machine has what makes a sandbox a whole machine: root, sudo, an engine, and snapshots. A sandbox without
// root has only the snapshots.
package machine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"sandboxrun.dev/runner/internal/engine"
	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/quota"
	"sandboxrun.dev/runner/internal/snapshot"
)

// The values of Config.Privileges, beside the empty one.
const Root, Engine = "Root", "Engine"

const (
	workspace = "/workspace"
	// This folder comes before the image's own sudo on the PATH. That one is set-uid, which gVisor ignores.
	sudoLink    = "/usr/local/bin/" + SudoName
	aptSettings = "/etc/apt/apt.conf.d/90sandboxrun"
)

// Config is fixed when the Pod is made.
type Config struct {
	Privileges string
	DiskBytes  int64
	// SnapshotFolder is on the claim of a session that has root and storage.
	SnapshotFolder string
	Nested         bool
}

type Machine struct {
	Config
	// Engine is nil without one.
	Engine *engine.Engine

	host       *job.Host
	firstOrder sync.Once
	proxyURL   string
	// mutex allows one snapshot at a time, and guards image.
	mutex sync.Mutex
	image *snapshot.Index
}

// MountView must come before the runner looks at /proc.
func (m *Machine) MountView() error {
	if !m.Nested {
		return nil
	}
	syscall.CloseOnExec(wardenFD)
	return mountOwnView()
}

// makeFolder leaves a folder of the image's as it is.
func makeFolder(folder string, mode uint32) error {
	if _, err := os.Stat(folder); err == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(folder, 0o755), syscall.Chmod(folder, mode))
}

// Serve makes this the machine of a host's jobs.
func (m *Machine) Serve(host *job.Host) {
	m.host, host.Snapshots, host.HasRoot = host, m, m.Privileges != ""
	if !host.HasRoot {
		return
	}
	host.Quota = &quota.Watch{DiskBytes: m.DiskBytes, Processes: host.Processes, Gauge: quota.NewDiskGauge("/", files.IsMount()), IsIdle: host.Memory.IsAsleep}
	if m.Privileges == Engine {
		var sizes syscall.Sysinfo_t
		_ = syscall.Sysinfo(&sizes)
		m.Engine = &engine.Engine{Tree: host.Tree, Lineage: process.NewLineage(), MemoryBytes: int64(sizes.Totalram) * int64(sizes.Unit)}
		host.Quota.Engine = m.Engine.Lineage
		host.Memory.SpareEngine(m.Engine.Lineage)
	}
}

// Furnish gives a sandbox with root what programs expect of a machine.
func (m *Machine) Furnish() error {
	if m.Privileges == "" {
		return nil
	}
	// The folders are open to all, as a sandbox's volumes are, so that any user can work in them.
	if err := errors.Join(makeFolder(workspace, 0o777), makeFolder(m.host.Home, 0o777), makeFolder("/tmp", 0o1777)); err != nil {
		return err
	}
	folders := filepath.SplitList(os.Getenv("PATH"))
	for _, folder := range []string{"/usr/local/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"} {
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	os.Setenv("PATH", strings.Join(folders, ":"))
	// Our images send npm to HOME, as the root is read-only for all others.
	if os.Getenv("NPM_CONFIG_PREFIX") == m.host.Home+"/.local" {
		os.Setenv("NPM_CONFIG_PREFIX", "/usr/local")
	}
	// These fail in an image that has no apt, or a sudo in that place.
	_ = os.WriteFile(aptSettings, fmt.Appendf(nil, "Acquire::https::CAInfo %q;\n", files.TrustFile), 0o644)
	_ = errors.Join(os.MkdirAll(filepath.Dir(sudoLink), 0o755), os.Symlink(os.Args[0], sudoLink))
	return m.startSudo()
}

// hasStorage is true if /workspace is on a claim.
func (m *Machine) hasStorage() bool {
	return m.SnapshotFolder != "" || (m.Privileges == "" && !slices.Contains(m.host.Scratch, workspace))
}

// SetUp returns the slow work that comes before the sandbox's first order, or nil.
func (m *Machine) SetUp() func() error {
	if m.Privileges == "" && !m.hasStorage() && snapshot.HasSeeds("/") {
		return m.copySeeds
	}
	return nil
}

// SetUpSession returns the slow work that comes before a session opens, or nil. Only now is it known whether a claim is
// new.
func (m *Machine) SetUpSession(resumed bool) func() error {
	isSeeded := m.hasStorage() && !resumed && snapshot.HasSeeds("/")
	if !isSeeded && (m.Privileges == "" || m.image != nil) {
		return nil
	}
	return func() error {
		err := m.IndexImage()
		if err == nil && isSeeded {
			err = m.copySeeds()
		}
		if err == nil && resumed && m.SnapshotFolder != "" {
			err = m.restoreFromClaim()
		}
		if err != nil {
			return err
		}
		if err = m.Engine.Start(); err != nil && resumed {
			// The snapshot may have broken the engine, and only an open session can be mended.
			m.Engine.KeepTrying()
			return nil
		}
		return err
	}
}
