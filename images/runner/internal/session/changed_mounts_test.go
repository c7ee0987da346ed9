package session

import (
	"errors"
	"os"
	"syscall"
	"testing"
)

func TestCasesFollowTheMountsAsTheyChange(t *testing.T) {
	const writable, readOnly = "/mnt/work/a/set", "/mnt/work/b/set"
	code := `import glob, os
print(*(f"{path}:{os.access(path, os.W_OK)}" for path in sorted(glob.glob("*/set/*"))))`
	rename := func(from, to string) error { return os.Rename("/mnt/work/"+from, "/mnt/work/"+to) }
	unmount := func() error { return syscall.Unmount(writable, syscall.MNT_DETACH) }
	for name, each := range map[string]struct {
		change func() error
		want   string
	}{
		"moved":     {func() error { return rename("a", "c") }, "b/set/ro:False c/set/rw:False\n"},
		"swapped":   {func() error { return errors.Join(rename("a", "c"), rename("b", "a"), rename("c", "b")) }, "a/set/ro:False b/set/rw:False\n"},
		"unmounted": {unmount, "b/set/ro:False\n"},
		"removed":   {func() error { return errors.Join(unmount(), os.Remove(writable)) }, "b/set/ro:False\n"},
	} {
		t.Run(name, func(t *testing.T) {
			client := connectClient(t, openForCases(t))
			for folder, file := range map[string]string{writable: "/rw", readOnly: "/ro"} {
				if err := errors.Join(os.MkdirAll(folder, 0o755), syscall.Mount("tmpfs", folder, "tmpfs", 0, ""), os.WriteFile(folder+file, nil, 0o644)); err != nil {
					t.Fatal(err)
				}
			}
			if err := syscall.Mount("", readOnly, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY, ""); err != nil {
				t.Fatal(err)
			}
			for _, request := range bothWays(code) {
				client.open(request).expectOutput("a/set/rw:False b/set/ro:False\n")
			}
			if err := each.change(); err != nil {
				t.Fatal(err)
			}
			requests := bothWays(code)
			client.open(requests[1]).expectOutput(each.want)
			client.open(requests[0]).expectOutput(each.want)
			// Only a fork of the template starts with heapq.
			client.open(isolated(python(`import sys; print("heapq" in sys.modules)`))).expectOutput("True\n")
		})
	}
}
