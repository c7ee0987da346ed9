package cases

import (
	"runtime"
	"sync"
)

// spareThreads covers the system calls that the runner can be in at once while it serves a case.
const spareThreads = 4

// keepSpareThreads leaves the Go runtime with idle threads, which it never ends. gVisor counts the whole sandbox's
// threads against a case's limit, so one that the runner started after the launch would take a place of the code's.
var keepSpareThreads = sync.OnceFunc(func() {
	var locked, ended sync.WaitGroup
	locked.Add(spareThreads)
	for range spareThreads {
		ended.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	ended.Wait()
})
