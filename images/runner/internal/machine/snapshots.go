package machine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sandboxrun.dev/runner/internal/engine"
	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
	"sandboxrun.dev/runner/internal/snapshot"
)

// The names in the claim's folder for the snapshot.
const layerFile, partialFile = "layer.tar", "layer.partial"

// scope covers /workspace and HOME, and with root all else but the mounts and the files that we wrote.
func (m *Machine) scope() snapshot.Scope {
	scope := snapshot.Scope{Root: "/", Image: m.image, Omitted: map[string]bool{}}
	omitted := []string{filepath.Dir(os.Args[0]), "/" + snapshot.SeedFolder, diskTemporary, aptSettings, "/tmp"}
	if target, _ := os.Readlink(sudoLink); target == os.Args[0] {
		omitted = append(omitted, sudoLink)
	}
	if m.Engine != nil {
		omitted = append(omitted, engine.Transient...)
	}
	for _, each := range files.ListMounts() {
		omitted = append(omitted, each.Path)
	}
	for _, folder := range []string{workspace, m.host.Home} {
		if real, err := filepath.EvalSymlinks(folder); err == nil {
			scope.Folders = append(scope.Folders, real[1:])
		}
	}
	for _, path := range omitted {
		scope.Omitted[path[1:]] = !slices.Contains(scope.Folders, path[1:])
	}
	return scope
}

// claimScope leaves out the folders that are on the claim themselves.
func (m *Machine) claimScope() snapshot.Scope {
	scope := m.scope()
	for _, folder := range scope.Folders {
		scope.Omitted[folder] = true
	}
	scope.Folders = nil
	return scope
}

// IndexImage lists the image's files, once, where code can change them. No code may have run yet.
func (m *Machine) IndexImage() (err error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.Privileges != "" && m.image == nil {
		m.image, err = snapshot.TakeIndex("/", m.claimScope().Omitted)
	}
	return err
}

func (m *Machine) copySeeds() error {
	scope := m.scope()
	for _, folder := range scope.Folders {
		if err := snapshot.CopySeeds(scope, folder, m.admitted); err != nil {
			return fmt.Errorf("copying the template's files, which must fit in resources.scratch or storage: %w", err)
		}
	}
	return nil
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(buffer []byte) (int, error) { return read(buffer) }

// admitted fails once what was read would not fit in memory or on the disk.
func (m *Machine) admitted(source io.Reader) io.Reader {
	return readerFunc(func(buffer []byte) (int, error) {
		if err := m.host.AdmitWrite(len(buffer)); err != nil {
			return 0, err
		}
		return source.Read(buffer)
	})
}

// Save writes a snapshot for a client.
func (m *Machine) Save(target io.Writer, form protocol.SnapshotForm) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	scope, options := m.scope(), snapshot.Options{Template: form != protocol.Changes}
	if form == protocol.WholeImage {
		scope.Image, options.SkipsUnreadable = &snapshot.Index{}, true
	}
	drop, err := m.saveImages()
	if err != nil {
		return err
	}
	defer drop()
	return snapshot.Save(target, scope, options)
}

func (m *Machine) saveImages() (drop func(), err error) {
	if drop, err = m.Engine.SaveImages(); err != nil {
		drop()
		return nil, fmt.Errorf("saving the engine's images, which must fit in resources.disk: %w", err)
	}
	return drop, nil
}

// Restore unpacks a client's snapshot into a session that has not been used yet.
func (m *Machine) Restore(source io.Reader) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.Engine.Stop()
	err := snapshot.Restore(m.admitted(source), m.scope())
	if err == nil {
		err = m.Engine.Start()
	}
	if err != nil {
		// Half a snapshot must not be used, even if its client is gone, and a claim would keep it. The delay lets the answer out.
		snapshot.EmptyFolders(m.scope())
		time.AfterFunc(time.Second, func() { os.Exit(1) })
	}
	return err
}

// SaveToClaim replaces the claim's snapshot, whole or not at all, and reports how that went. All code stays stopped until
// saving is cancelled.
func (m *Machine) SaveToClaim(saving context.Context, report func(error)) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	drop, err := m.saveImages()
	if err != nil {
		report(err)
		return
	}
	defer process.StopCode()()
	err = m.writeToClaim(saving)
	drop()
	report(err)
	<-saving.Done()
}

func (m *Machine) writeToClaim(saving context.Context) error {
	if m.SnapshotFolder == "" {
		return errors.New("the sandbox has no claim for a snapshot")
	}
	partial := filepath.Join(m.SnapshotFolder, partialFile)
	_ = os.RemoveAll(partial)
	defer os.Remove(partial)
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	cancellable := writerFunc(func(data []byte) (int, error) {
		if err := saving.Err(); err != nil {
			return 0, err
		}
		return file.Write(data)
	})
	// The restored files must stay clear of the warden's limit.
	options := snapshot.Options{MaxBytes: m.DiskBytes + diskMargin/2}
	if err := errors.Join(snapshot.Save(cancellable, m.claimScope(), options), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(partial, filepath.Join(m.SnapshotFolder, layerFile))
}

type writerFunc func([]byte) (int, error)

func (write writerFunc) Write(data []byte) (int, error) { return write(data) }

// restoreFromClaim does nothing for a session that lost its Pod before it was ever suspended.
func (m *Machine) restoreFromClaim() error {
	file, _, err := files.OpenRegular(filepath.Join(m.SnapshotFolder, layerFile), 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		defer file.Close()
		// What was saved must come back, also where the disk was a little over its limit.
		err = snapshot.Restore(file, m.claimScope())
	}
	if err != nil {
		return fmt.Errorf("restoring snapshot/%s of the claim: %w", layerFile, err)
	}
	return nil
}

// ImageVariables are those of the image, as far as the runner can tell them from the Pod's.
func (m *Machine) ImageVariables() []string {
	return slices.DeleteFunc(process.EnvironmentList(process.Environment(nil)), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "HOSTNAME" || name == "HOME" || strings.Contains(name, "_SERVICE_")
	})
}
