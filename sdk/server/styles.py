"""The styles that have names: the presets, the engine's own, and the paintings that users have added."""

import hashlib
import re
import threading
import tomllib
import unicodedata
import zipfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Request, UploadFile
from fastapi.responses import FileResponse
from pydantic import BaseModel, ValidationError

from runtime.errors import InputError, StyleError, TooLargeError, notice
from runtime.files import atomic_output, write_errors
from runtime.recent import RecentCache
from runtime.styles.description import Resolved
from runtime.styles.storage import PRESETS, preset_names, preset_path
from sdk.server.easel import Easel
from sdk.server.fields import Controls, Look, LookWithFiles
from sdk.server.limits import BusyError, NotFoundError
from sdk.server.storage import name_of

_FIRST, _ENGINES_OWN = "starry-night", "engine"
_SMALL_WORDS = ("a", "and", "of", "the", "with")


class NamedStyle(BaseModel):
    name: str
    kind: Literal["preset", "engine", "painting"]
    title: str
    credit: str = ""
    file: str | None = None  # a painting's, as its owner named it
    texture: float = 0  # the style's own


class Styles:
    """A painting is two files in `folder`: its bytes as they came, and its entry."""

    def __init__(self, easel: Easel, folder: Path) -> None:
        self._stylizer, self._limits, self._folder = easel.quick, easel.limits, folder
        self._read: RecentCache[Resolved] = RecentCache(32)
        self._lock = threading.Lock()
        self._fixed: dict[str, Resolved] = {}
        self.entries: dict[str, NamedStyle] = {}
        self.default = _FIRST if self._stylizer.style is None else _ENGINES_OWN
        if (own := self._stylizer.style) is not None:
            self._fixed[_ENGINES_OWN] = own
            entry = NamedStyle(name=_ENGINES_OWN, kind="engine", title="The engine's own", texture=self._texture(own))
            self.entries[entry.name] = entry
        works = tomllib.loads((PRESETS / "presets.toml").read_text("utf-8"))
        for name in sorted(preset_names(), key=lambda name: name != _FIRST):
            credit, title = works.get(name, {}).get("work", ""), _title(name)
            self.entries[name] = NamedStyle(name=name, kind="preset", title=title, credit=credit)
        for path in sorted(folder.glob("*.painting"), key=lambda path: path.stat().st_mtime_ns):
            try:
                entry = NamedStyle.model_validate_json(path.with_suffix(".json").read_bytes())
                self.entries[path.stem] = entry.model_copy(update={"name": path.stem, "kind": "painting"})
            except (OSError, ValidationError):
                notice(f"The entry for {path} is missing or damaged, so it is left out. Add the painting again.")

    def listed(self) -> list[NamedStyle]:
        entries = list(self.entries.values())
        for entry in entries:
            if entry.kind == "preset":
                entry.texture = self._texture(self.named(entry.name))
        return entries

    def settings(self, look: Look | LookWithFiles) -> dict[str, Any]:
        """For a Stylizer. This may read and encode a style, so it is for a worker's thread."""
        style = self.named(look.style) if isinstance(look.style, str | None) else self._sent(look.style)[0]
        mask = look.mask if isinstance(look.mask, str | None) else look.mask.file.read()
        return look.model_dump(include=set(Controls.model_fields)) | {"style": style, "mask": mask}

    def as_sent(self, style: UploadFile | str | None) -> bytes | None:
        """The file behind a user's style, which `settings` has checked."""
        if not isinstance(style, str | None):
            style.file.seek(0)
            return style.file.read()
        entry = self.entries.get(style or self.default)
        return self.file_of(entry.name).read_bytes() if entry and entry.kind == "painting" else None

    def named(self, name: str | None) -> Resolved:
        if (entry := self.entries.get(name or self.default)) is None:
            names = ", ".join(list(self.entries))
            raise StyleError(f"No style has that name. Send a file (in curl, -F style=@FILE), or one of: {names}.")
        if entry.name in self._fixed:
            return self._fixed[entry.name]
        if entry.kind == "preset":
            return self._fixed.setdefault(entry.name, self._checked(preset_path(entry.name)))
        return self._read.get(entry.name, lambda: self._checked(self.file_of(entry.name).read_bytes()))

    def add(self, file: UploadFile) -> NamedStyle:
        (style, data), stem = self._sent(file), Path(name_of(file)).stem
        words = re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode().lower())
        name = f"{'-'.join(words)[:40] or 'painting'}-{hashlib.sha256(data).hexdigest()[:6]}"
        entry = NamedStyle(name=name, kind="painting", title=stem, file=name_of(file), texture=self._texture(style))
        with self._lock:
            others = [other for other in self.entries.values() if other.kind == "painting" and other.name != name]
            if len(others) >= self._limits.paintings:
                raise BusyError(f"The server remembers {len(others)} paintings at most. Remove one.")
            for suffix, content in ((".json", entry.model_dump_json().encode()), (".painting", data)):
                with atomic_output(self._folder / f"{name}{suffix}") as partial:
                    partial.write_bytes(content)
            self.entries[name] = entry
        return entry

    def file_of(self, name: str) -> Path:
        entry = self.entries.get(name)
        if not (entry and entry.kind == "painting" and (path := self._folder / f"{entry.name}.painting").exists()):
            raise NotFoundError("No added painting has that name. Add it again.")
        return path

    def remove(self, name: str) -> None:
        with self._lock, write_errors("the paintings' folder"):
            (path := self.file_of(name)).unlink()
            path.with_suffix(".json").unlink(missing_ok=True)
            del self.entries[name]

    def _sent(self, file: UploadFile) -> tuple[Resolved, bytes]:
        name, most = name_of(file), self._limits.picture_bytes
        size = len(data := file.file.read(most + 1))
        if data.startswith(b"PK"):
            with suppress(zipfile.BadZipFile, NotImplementedError, ValueError), zipfile.ZipFile(BytesIO(data)) as saved:
                size = max(size, sum(member.file_size for member in saved.infolist()))
        if size > most:
            raise TooLargeError(f"{name} holds more than the {most / 1e6:g} MB that a style may. Scale it down.")
        try:
            return self._checked(data), data
        except (StyleError, InputError) as error:
            error.args = (re.sub("The (picture|style)'s data", lambda _: name, str(error)),)
            raise

    def _checked(self, style: Path | bytes) -> Resolved:
        return self._stylizer.checked(style=style)["style"]

    def _texture(self, style: Resolved) -> float:
        ground = getattr(style, "ground", None)
        return ground.amount if ground and self._stylizer.engine.manifest.signature.takes_ground else 0


def _title(name: str) -> str:
    words = [word.upper() if re.fullmatch("[ivx]+", word) else word for word in name.split("-")]
    return " ".join(w if index and w in _SMALL_WORDS else w[0].upper() + w[1:] for index, w in enumerate(words))


def style_routes(easel: Easel, styles: Styles) -> APIRouter:
    router = APIRouter(tags=["Styles"])

    @router.get("/presets")
    async def list_presets() -> list[str]:
        """The names of the styles that come with Impasto."""
        return preset_names()

    @router.get("/styles")
    async def list_styles(request: Request) -> list[NamedStyle]:
        """Every style that has a name: the presets, and the paintings that have been added."""
        return (await easel.answer(request, lambda _: styles.listed()))[0]

    @router.post("/styles", status_code=201)
    async def add_painting(
        request: Request, file: Annotated[UploadFile, File(description="A picture or a .style file.")]
    ) -> NamedStyle:
        """Remember a painting, also after a restart."""
        return (await easel.answer(request, lambda _: styles.add(file)))[0]

    @router.get("/styles/{name}", response_class=FileResponse)
    async def get_painting(name: str) -> FileResponse:
        """An added painting's file, as it came."""
        path = styles.file_of(name)
        return FileResponse(path, media_type="application/octet-stream", filename=styles.entries[name].file)

    @router.delete("/styles/{name}", status_code=204)
    async def remove_painting(name: str) -> None:
        """Forget an added painting."""
        styles.remove(name)

    return router
