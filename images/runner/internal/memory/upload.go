package memory

import "errors"

// ErrFull is the failure of an upload that would have cost a job.
var ErrFull = errors.New("the sandbox's memory is full, and files in scratch count as memory. Free some, or ask for more")

// uploads counts what all uploads write, since many small ones fill the memory as one large one does.
type uploads struct {
	unchecked, filesAtLastCheck int64
	isRefusing                  bool
}

// AdmitUpload is called before each write of an upload. It makes the upload fail, and no job, when the memory is full.
func (w *Watch) AdmitUpload(bytes int) error {
	const checkEvery, leastBytes = 2 << 20, 4096
	if w == nil {
		return nil
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	u := &w.uploads
	// While the memory is full, a small file such as a script that frees some can still be written now and then.
	if u.unchecked += int64(max(bytes, leastBytes)); u.unchecked < checkEvery && !(u.isRefusing && u.unchecked > checkEvery/32) {
		return nil
	}
	now := w.read()
	// Files on a claim take no memory.
	u.isRefusing = now.Files > u.filesAtLastCheck && now.Used > comfortable(w.limit)
	if u.unchecked, u.filesAtLastCheck = 0, now.Files; u.isRefusing {
		// A refused upload's partial file is deleted, and the next one must not pass for being smaller than that.
		u.filesAtLastCheck = 0
		return ErrFull
	}
	return nil
}
