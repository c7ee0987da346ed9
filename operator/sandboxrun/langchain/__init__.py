"""A back end for LangChain's deepagents. It needs the extra `langchain`."""

from sandboxrun.langchain.backend import SandboxRunBackend

__all__ = ["SandboxRunBackend"]
