"""A kit: one YAML file that says how to install and start an agent."""

import hashlib
import json
import re
import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import yaml
from platformdirs import user_config_path
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from sandboxrun import InvalidRequestError
from sandboxrun.common.constants import KIB
from sandboxrun.common.credentials import DEFAULT_KEY
from sandboxrun.common.hosts import parse_pattern
from sandboxrun.common.patterns import OBJECT_NAME

SHIPPED = Path(__file__).with_name("shipped")
MAX_BYTES = 64 * KIB
SUFFIXES = (".yaml", ".yml")


def _checked_host(text: str) -> str:
    parse_pattern(text)
    return text


def _as_list(value: object) -> object:
    return ([value] if value else []) if isinstance(value, str) else value


def _as_words(value: object) -> object:
    if not isinstance(value, str):
        return value
    words = shlex.shlex(value, posix=True)
    words.whitespace_split, words.commenters = True, ""
    # A command that was copied from a web page often has a no-break space between its words.
    words.whitespace += "".join(filter(str.isspace, set(value)))
    return list(words)


Listed = BeforeValidator(_as_list)
Command = Annotated[list[str], Field(min_length=1), BeforeValidator(_as_words)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True)


class Key(Part):
    env: Variable
    secret_name: Annotated[str, Field(pattern=OBJECT_NAME)]
    key: str = DEFAULT_KEY


class Resources(Part):
    cpu: str = "2"
    memory: str = "2Gi"
    processes: int = 512
    scratch: str = "512Mi"


class Kit(Part):
    """docs/agents.md describes the fields."""

    description: str = ""
    image: str | None = None
    privileges: Literal["None", "Root", "Engine"] | None = None
    resources: Resources = Resources()
    install: Annotated[list[str], Listed] = []
    hosts: Annotated[list[Annotated[str, AfterValidator(_checked_host)]], Listed] = []
    credentials: Annotated[list[Key], Listed] = []
    env: Annotated[dict[Variable, str], BeforeValidator(lambda value: value or {})] = {}
    pass_env: Annotated[list[Variable], Listed] = []
    command: Command
    unattended: Command | None = None

    @property
    def install_digest(self) -> str:
        return hashlib.sha256(json.dumps(self.install).encode()).hexdigest()[:16]


class TextLoader(yaml.BaseLoader):
    """Every scalar is text, so `1.10` and `no` stay as they were typed. A key that is given twice is an error."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[object, object]:
        names = Counter(key.value for key, _ in node.value if isinstance(key.value, str))
        if twice := [name for name, count in names.items() if count > 1]:
            raise yaml.MarkedYAMLError(problem=f"{twice[0]} is given twice", problem_mark=node.start_mark)
        return dict(super().construct_mapping(node, deep))


def users_kits() -> Path:
    return user_config_path("sandboxrun") / "kits"


def known_kits() -> dict[str, Path]:
    """One of the user's takes the place of a shipped one."""
    files = (file for folder in (SHIPPED, users_kits()) for file in sorted(folder.glob("*")))
    return {file.stem: file for file in files if file.suffix in SUFFIXES}


def find_kit(text: str) -> Path:
    """A bare name never means a file in the current folder, where a sandbox may have put one."""
    if re.search(r"[/\\]", text) or text.lower().endswith(SUFFIXES):
        return Path(text)
    if file := known_kits().get(text):
        return file
    message = f"There is no kit {text}. Use one of {', '.join(known_kits())}, a YAML file, or add it to {users_kits()}."
    raise InvalidRequestError("Invalid", message)


def read_kit(file: Path) -> Kit:
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
        if len(content) <= MAX_BYTES:
            return Kit.model_validate(yaml.load(content, TextLoader))
        problem = f"it is over {MAX_BYTES} bytes"
    except OSError as error:
        problem = str(error.strerror)
    except yaml.MarkedYAMLError as error:
        problem = f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"
    except yaml.YAMLError:
        problem = "it is not text in UTF-8"
    except RecursionError:
        problem = "it is nested too deeply"
    except ValidationError as error:
        first = error.errors(include_input=False)[:3]
        problem = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in first if each["loc"])
    raise InvalidRequestError("Invalid", f"The kit {file} cannot be used: {problem or 'it must be a YAML mapping'}.")
