package process

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
)

// User is an account of the image.
type User struct {
	Name, Home string
	UID, GID   int
	Groups     []int
}

// LookUpUser takes USER[:GROUP], as Docker does. A number need not be in the image's files.
func LookUpUser(text string) (*User, error) {
	name, group, _ := strings.Cut(text, ":")
	account, err := user.Lookup(name)
	if _, notNumber := strconv.ParseUint(name, 10, 31); err != nil && notNumber == nil {
		if account, err = user.LookupId(name); err != nil {
			account, err = &user.User{Username: name, Uid: name, Gid: name}, nil
		}
	} else if err != nil && name == "root" {
		account, err = &user.User{Username: name, Uid: "0", Gid: "0"}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("the image has no user %q", name)
	}
	found := &User{Name: account.Username, Home: cmp.Or(account.HomeDir, "/")}
	found.UID, _ = strconv.Atoi(account.Uid)
	if named, err := user.LookupGroup(group); group != "" && err == nil {
		group = named.Gid
	}
	if found.GID, err = strconv.Atoi(cmp.Or(group, account.Gid)); err != nil {
		return nil, fmt.Errorf("the image has no group %q", group)
	}
	var memberships []string
	if group == "" {
		memberships, _ = account.GroupIds()
	}
	for _, each := range memberships {
		number, _ := strconv.Atoi(each)
		found.Groups = append(found.Groups, number)
	}
	return found, nil
}

// Variables are those that name the user. Root's home is the sandbox's own.
func (u *User) Variables(rootsHome string) map[string]string {
	variables := map[string]string{"USER": u.Name, "LOGNAME": u.Name, "HOME": u.Home}
	if u.UID == 0 {
		variables["HOME"] = rootsHome
	}
	return variables
}

// become also gives the user its pipes and terminal, or it could not open /dev/stdout.
func (u *User) become() error {
	for descriptor := range 3 {
		link, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(descriptor))
		if u.UID != 0 && (strings.HasPrefix(link, "pipe:") || strings.HasPrefix(link, "/dev/pts/")) {
			_ = syscall.Fchown(descriptor, u.UID, -1)
		}
	}
	if err := cmp.Or(syscall.Setgroups(u.Groups), syscall.Setgid(u.GID), syscall.Setuid(u.UID)); err != nil {
		return fmt.Errorf("becoming the user %s: %w", u.Name, err)
	}
	return nil
}
