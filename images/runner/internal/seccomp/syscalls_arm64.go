package seccomp

const (
	auditArchitecture = 0xc00000b7

	sysFstatat         = 79
	sysSyncfs          = 267
	sysSendmmsg        = 269
	SysSetns           = 268
	sysGetcpu          = 168
	sysProcessVMReadv  = 270
	sysProcessVMWritev = 271
	sysRenameat2       = 276
	sysSeccomp         = 277
	sysGetrandom       = 278
	sysMemfdCreate     = 279
	sysBpf             = 280
	sysExecveat        = 281
	sysUserfaultfd     = 282
	sysMembarrier      = 283
	sysMlock2          = 284
	sysCopyFileRange   = 285
	sysPreadv2         = 286
	sysPwritev2        = 287
	sysStatx           = 291
	sysRseq            = 293
)

// arm64 never had the older forms.
var allowedOnThisArchitecture []uint32
