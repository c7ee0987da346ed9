package machine

import (
	"fmt"
	"strings"
	"testing"
)

func TestSudoReadsItsCommandLine(t *testing.T) {
	for line, want := range map[string]string{
		"apt-get install -y x":             ": false false map[] [apt-get install -y x]",
		"-EH -u postgres psql -u":          "postgres: false false map[] [psql -u]",
		"-iupostgres":                      "postgres: true false map[] []",
		"--user=#7 --group mail -s":        "7:mail false true map[] []",
		"--preserve-env=PATH A=b=c id B=c": ": false false map[A:b=c] [id B=c]",
		"-p Password: -- -odd":             ": false false map[] [-odd]",
		"-v":                               ": false false map[] []",
		"-b sleep":                         "this sandbox's sudo has no option -b",
		"--chroot=/ id":                    "this sandbox's sudo has no option --chroot=/",
		"-u root":                          "usage",
	} {
		call, err := parseSudo(strings.Fields(line))
		got := fmt.Sprintf("%s:%s %v %v %v %v", call.user, call.group, call.login, call.shell, call.env, call.command)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("sudo %s: got %q", line, got)
		}
	}
}
