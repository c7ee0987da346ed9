"""A session's files."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from sandboxrun.api.base import MAX_INTEGER
from sandboxrun.gateway.api import callers, models
from sandboxrun.gateway.api.answers import Streamed, json_answer, present

router = APIRouter(prefix="/v1/sessions/{id}", tags=["Files"])
FilePath = Annotated[str, Query(min_length=1, max_length=4096, description="A relative one is under `/workspace`.")]


@router.get("/files", response_class=Response, responses={200: callers.BINARY})
async def read_file(session: callers.ToRead, path: FilePath) -> Response:
    """Download a file."""
    return Streamed(callers.BYTES, lambda write: session.read(path, max_bytes=MAX_INTEGER, on_data=write))


@router.put("/files", status_code=204, response_class=Response, openapi_extra=callers.UPLOAD)
async def write_file(
    request: Request,
    visit: callers.ThisVisit,
    gateway: callers.ThisGateway,
    session: callers.ToWrite,
    path: FilePath,
    executable: Annotated[bool, Query(description="Let the file be run.")] = False,
) -> None:
    """Write the body to a file, whole or not at all. Folders are made as needed."""
    visit.allow_upload(gateway.settings.upload_bytes)
    await session.write(path, request.stream(), executable=executable)


@router.get("/folders", response_model=models.Files)
async def list_files(
    session: callers.ToRead,
    path: FilePath = ".",
    limit: Annotated[int, Query(ge=1, le=10_000, description="Most items on the page.")] = 1000,
    cursor: callers.Cursor = "",
) -> Response:
    """List what is directly in a folder."""
    rest = sorted((each for each in await session.list_files(path) if each.path > cursor), key=lambda each: each.path)
    items = [{"path": each.path, "type": each.type, "size": each.size} for each in rest[:limit]]
    return json_answer(present({"items": items, "next": rest[limit - 1].path if len(rest) > limit else None}))
