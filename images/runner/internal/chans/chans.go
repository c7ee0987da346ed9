// Package chans has two helpers for channels that carry only a signal.
package chans

// Notify signals a channel that has a buffer of one. It never blocks: one pending signal stands for any number.
func Notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func IsClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
