"""A small coding agent that works in a clone and pushes a branch. Neither key ever enters its sandbox.

    printf %s "$OPENAI_API_KEY" | sandboxrun secret set model --host api.openai.com --header Authorization
    printf %s "$GITHUB_TOKEN" | sandboxrun secret set git --host github.com --header Authorization
    sandboxrun run examples/agent/agent.py --language dev --follow --timeout 15m \\
        --credential MODEL_KEY=model --credential GIT_TOKEN=git -e MODEL=NAME \\
        -- https://github.com/OWNER/REPO.git my-branch "Fix the failing test"

MODEL_URL may name any server with the same API. The agent can do whatever the token can, so give it a narrow one.
"""

import json
import os
import subprocess
import sys
import urllib.request
from typing import Any

MODEL_URL = os.environ.get("MODEL_URL", "https://api.openai.com/v1/chat/completions")
MOST_STEPS = 30
SHELL = {
    "name": "shell",
    "description": "Run a shell command in the repository.",
    "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}
# The variable holds a placeholder, which git encodes and the proxy replaces all the same.
LOGIN = '!f() { echo username=git; echo "password=$GIT_TOKEN"; }; f'


def git(*arguments: str) -> None:
    settings = (f"credential.helper={LOGIN}", "user.name=Agent", "user.email=agent@example.invalid")
    subprocess.run(["git", *(word for setting in settings for word in ("-c", setting)), *arguments], check=True)


def ask(messages: list[dict[str, Any]]) -> Any:
    body = {"model": os.environ["MODEL"], "messages": messages, "tools": [{"type": "function", "function": SHELL}]}
    headers = {"Authorization": f"Bearer {os.environ['MODEL_KEY']}", "Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(MODEL_URL, json.dumps(body).encode(), headers)) as answer:
        return json.load(answer)["choices"][0]["message"]


def work(task: str) -> None:
    messages = [{"role": "user", "content": f"{task}\n\nEdit the files with the shell, and do not commit."}]
    for _ in range(MOST_STEPS):
        messages.append(reply := ask(messages))
        if not reply.get("tool_calls"):
            print(reply["content"])
            return
        for call in reply["tool_calls"]:
            print("$", command := json.loads(call["function"]["arguments"])["command"])
            done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            output = f"{done.stdout[-8000:].decode(errors='replace')}\n[exit code {done.returncode}]"
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    sys.exit(f"Not done after {MOST_STEPS} steps.")


if __name__ == "__main__":
    repository, branch, task = sys.argv[1:]
    git("clone", "--quiet", repository, "clone")
    os.chdir("clone")
    work(task)
    git("add", "--all")
    git("commit", "--quiet", "--message", task)
    git("push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
