package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
)

// AddUser makes sure of an account and its home folder, in an image that may have no useradd. It needs root.
func AddUser(name, home string) error {
	if _, err := user.Lookup(name); err != nil {
		id := 1000
		for ; isTaken(strconv.Itoa(id)); id++ {
		}
		if err := cmp.Or(
			appendLine("/etc/group", fmt.Sprintf("%s:x:%d:", name, id)),
			appendLine("/etc/passwd", fmt.Sprintf("%s:*:%d:%d::%s:/bin/bash", name, id, id, home)),
		); err != nil {
			return err
		}
	}
	account, err := LookUpUser(name)
	if err != nil {
		return err
	}
	// Our images have a link there, for sandboxes without root.
	if info, err := os.Lstat(home); err == nil && info.Mode().Type() != fs.ModeSymlink {
		return nil
	}
	_ = os.Remove(home)
	return cmp.Or(os.MkdirAll(home, 0o755), os.Chown(home, account.UID, account.GID))
}

func isTaken(id string) bool {
	_, noUser := user.LookupId(id)
	_, noGroup := user.LookupGroupId(id)
	return noUser == nil || noGroup == nil
}

func appendLine(path, line string) error {
	before, _ := os.ReadFile(path)
	if len(before) > 0 && before[len(before)-1] != '\n' {
		line = "\n" + line
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}
