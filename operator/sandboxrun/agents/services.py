"""The well-known keys, by the name of their Secret."""

from collections.abc import Mapping
from dataclasses import dataclass

from sandboxrun import InvalidRequestError
from sandboxrun.agents.urls import rule_for


@dataclass(frozen=True)
class Service:
    variables: tuple[str, ...]
    hosts: tuple[str, ...]
    headers: tuple[str, ...] = ("Authorization",)
    # The variable by which the service's own clients are pointed at a company's gateway.
    url_variable: str = ""

    def variable_in(self, environment: Mapping[str, str]) -> str | None:
        return next((name for name in self.variables if environment.get(name, "").strip()), None)

    def hosts_in(self, environment: Mapping[str, str]) -> list[str]:
        """A key for a company's gateway must not go to the service itself."""
        if not (url := environment.get(self.url_variable, "").strip()):
            return list(self.hosts)
        if not (url.lower().startswith("https://") and (rule := rule_for(url))):
            raise InvalidRequestError(
                "Invalid", f"{self.url_variable} must be an https:// URL that is not this machine."
            )
        return [rule]


SERVICES = {
    "anthropic": Service(("ANTHROPIC_API_KEY",), ("api.anthropic.com",), ("X-Api-Key",), "ANTHROPIC_BASE_URL"),
    "anthropic-token": Service(("ANTHROPIC_AUTH_TOKEN",), ("api.anthropic.com",), url_variable="ANTHROPIC_BASE_URL"),
    "claude-code": Service(("CLAUDE_CODE_OAUTH_TOKEN",), ("api.anthropic.com",), url_variable="ANTHROPIC_BASE_URL"),
    "openai": Service(("OPENAI_API_KEY",), ("api.openai.com",), url_variable="OPENAI_BASE_URL"),
    "gemini": Service(
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("generativelanguage.googleapis.com",),
        ("X-Goog-Api-Key",),
        "GOOGLE_GEMINI_BASE_URL",
    ),
    "mistral": Service(("MISTRAL_API_KEY",), ("api.mistral.ai",)),
    "openrouter": Service(("OPENROUTER_API_KEY",), ("openrouter.ai",)),
    "github": Service(("GH_TOKEN", "GITHUB_TOKEN"), ("github.com", "api.github.com")),
    "gitlab": Service(("GITLAB_TOKEN",), ("gitlab.com",), ("Authorization", "Private-Token")),
}
