package kernel

import (
	"bufio"
	"strings"
	"testing"
)

func TestAForgedReplyIsRefusedOrBounded(t *testing.T) {
	const room = 4
	read := func(text string) (reply, error) { return readReply(bufio.NewReader(strings.NewReader(text)), room) }
	for _, text := range []string{"", "0 0\n", "256 0 0 0 0 0 0\n", "0 0 0 0 0 -1 0\n", "0 0 0 0 0 9 0\nshort", "0 0 0 0 0 0 801\n", "0 0 0 0 0 0 1\n100 a/b 0 0\n"} {
		if _, err := read(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
	got, err := read("0 0 0 0 0 0 29\n0 a/b 3 3\nabc0 c/d 3 3\nabc0 ../x 1 1\nx0 e/f 2 1\nx" + strings.Repeat("1 image/png 3 3\npng", 25))
	if formats := got.bundles[0].Formats; err != nil || len(formats) != 3 || string(formats[0].Content) != "abc" || !formats[1].Omitted || !formats[2].Omitted {
		t.Errorf("got %+v, %v", got.bundles, err)
	}
	if len(got.figures) != maxFigures || got.figures[0].Omitted || !got.figures[1].Omitted {
		t.Errorf("got %+v", got.figures)
	}
}
