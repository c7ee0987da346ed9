package seccomp

import unix "syscall"

const (
	auditArchitecture = 0xc000003e

	sysFstatat         = 262
	sysSyncfs          = 306
	sysSendmmsg        = 307
	SysSetns           = 308
	sysGetcpu          = 309
	sysProcessVMReadv  = 310
	sysProcessVMWritev = 311
	sysRenameat2       = 316
	sysSeccomp         = 317
	sysGetrandom       = 318
	sysMemfdCreate     = 319
	sysBpf             = 321
	sysExecveat        = 322
	sysUserfaultfd     = 323
	sysMembarrier      = 324
	sysMlock2          = 325
	sysCopyFileRange   = 326
	sysPreadv2         = 327
	sysPwritev2        = 328
	sysStatx           = 332
	sysRseq            = 334
)

var allowedOnThisArchitecture = []uint32{
	// Thread-local storage, and older forms of the calls in the common list.
	unix.SYS_ARCH_PRCTL, unix.SYS_OPEN, unix.SYS_CREAT, unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_ACCESS, unix.SYS_PIPE,
	unix.SYS_DUP2, unix.SYS_GETDENTS, unix.SYS_MKDIR, unix.SYS_RMDIR, unix.SYS_MKNOD, unix.SYS_RENAME, unix.SYS_LINK,
	unix.SYS_UNLINK, unix.SYS_SYMLINK, unix.SYS_READLINK, unix.SYS_CHMOD, unix.SYS_CHOWN, unix.SYS_LCHOWN,
	unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT, unix.SYS_INOTIFY_INIT, unix.SYS_FORK, unix.SYS_VFORK,
	unix.SYS_GETPGRP, unix.SYS_PAUSE, unix.SYS_ALARM, unix.SYS_TIME, unix.SYS_POLL, unix.SYS_SELECT,
	unix.SYS_EPOLL_CREATE, unix.SYS_EPOLL_WAIT, unix.SYS_EVENTFD, unix.SYS_SIGNALFD,
}
