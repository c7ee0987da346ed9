"""The rule for names that a sandbox must never write on the user's machine."""


def names_git_folder(part: str) -> bool:
    """Git would run the hooks and settings in `.git` on this machine. Some file systems accept other spellings."""
    return "".join(filter(str.isascii, part)).lower().rstrip(". ") in (".git", "git~1")
