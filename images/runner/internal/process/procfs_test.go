package process

import (
	"os"
	"strings"
	"testing"
)

func TestAProcessCannotPassForABridgeByItsName(t *testing.T) {
	rest := strings.Repeat(" 0", 15) + " 3 0 0 0 2"
	if got := parseStat(7, []byte("7 (a) S 0 (b) S 1"+rest)); got != (Info{PID: 7, Threads: 3, ResidentBytes: 2 * int64(os.Getpagesize())}) {
		t.Errorf("the code: %+v", got)
	}
	if got := parseStat(2, []byte("2 (runner) S 0"+rest)); !got.Ours {
		t.Errorf("a bridge: %+v", got)
	}
}
