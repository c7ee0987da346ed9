package seccomp

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"
)

// A filter cannot be taken off, so it goes on a copy of this test, under the machine's own kernel.
func TestTheFilterOnThisKernel(t *testing.T) {
	mode := os.Getenv("FILTER_MODE")
	if mode == "" {
		for _, mode := range []string{"none", "loopback", "root", "engine"} {
			child := exec.Command(os.Args[0], "-test.run=^TestTheFilterOnThisKernel$")
			child.Env = append(os.Environ(), "FILTER_MODE="+mode)
			if output, err := child.CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", mode, err, output)
			}
		}
		return
	}
	runtime.LockOSThread()
	profile := Profile{IPSockets: mode == "loopback" || mode == "engine", Root: mode == "root" || mode == "engine", Engine: mode == "engine"}
	if err := errors.Join(Install(profile), RefuseNamespaces()); err != nil {
		t.Fatal(err)
	}
	internet := map[bool]syscall.Errno{false: syscall.EPERM}[profile.IPSockets]
	netlink := map[bool]syscall.Errno{false: syscall.EPERM, true: syscall.EPROTONOSUPPORT}[profile.Root]
	// The kernel itself refuses the missing path.
	chroot := map[bool]syscall.Errno{false: syscall.EPERM, true: syscall.EFAULT}[profile.Root]
	for name, call := range map[string]struct {
		number, first, second, third uintptr
		want                         syscall.Errno
	}{
		"getpid":         {syscall.SYS_GETPID, 0, 0, 0, 0},
		"unix socket":    {syscall.SYS_SOCKET, syscall.AF_UNIX, syscall.SOCK_STREAM, 0, 0},
		"IP socket":      {syscall.SYS_SOCKET, syscall.AF_INET, syscall.SOCK_STREAM, 0, internet},
		"packet socket":  {syscall.SYS_SOCKET, syscall.AF_PACKET, syscall.SOCK_RAW, 0, syscall.EPERM},
		"route netlink":  {syscall.SYS_SOCKET, syscall.AF_NETLINK, syscall.SOCK_RAW, syscall.NETLINK_ROUTE, 0},
		"other netlink":  {syscall.SYS_SOCKET, syscall.AF_NETLINK, syscall.SOCK_RAW, syscall.NETLINK_NETFILTER, netlink},
		"user namespace": {syscall.SYS_UNSHARE, syscall.CLONE_NEWUSER, 0, 0, syscall.EPERM},
		"net namespace":  {syscall.SYS_UNSHARE, syscall.CLONE_NEWNET, 0, 0, syscall.EPERM},
		"mount":          {syscall.SYS_MOUNT, 0, 0, 0, syscall.EPERM},
		"setns":          {SysSetns, 0, 0, 0, syscall.EPERM},
		"chroot":         {syscall.SYS_CHROOT, 0, 0, 0, chroot},
		"umount":         {syscall.SYS_UMOUNT2, 0, 0, 0, syscall.EPERM},
		"ptrace":         {syscall.SYS_PTRACE, 0, 0, 0, syscall.EPERM},
		"io_uring":       {sysIoUringSetup, 0, 0, 0, syscall.EPERM},
		"unlisted":       {syscall.SYS_PERSONALITY, 0xffffffff, 0, 0, syscall.ENOSYS},
	} {
		if _, _, errno := syscall.Syscall(call.number, call.first, call.second, call.third); errno != call.want {
			t.Errorf("%s: got errno %d, want %d", name, errno, call.want)
		}
	}
}

func TestNoCallIsInBothLists(t *testing.T) {
	for _, number := range slices.Concat(allowedSyscalls, allowedOnThisArchitecture) {
		if slices.Contains(refusedSyscalls, number) || number > lastKnownSyscall {
			t.Errorf("call %d", number)
		}
	}
}
