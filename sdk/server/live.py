"""WebSockets for frames, the live settings that a script can change, and the relay to OBS."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, WebSocket, WebSocketDisconnect
from pydantic import ValidationError
from starlette.websockets import WebSocketDisconnected

from runtime.errors import ImpastoError
from runtime.pictures.arrays import check_size, pixel_limit
from sdk.server.camera import RemoteCamera
from sdk.server.easel import Easel
from sdk.server.fields import FramesQuery, LiveQuery, Look, width_and_height
from sdk.server.limits import in_words, refusal, status_of
from sdk.server.styles import Styles

_TAKEN_OVER = 4000  # a closing code


class Newest:
    """Holds one message, so that a slow reader skips those that are stale."""

    def __init__(self) -> None:
        self._held: asyncio.Queue[bytes] = asyncio.Queue(1)
        self.take = self._held.get

    def put(self, message: bytes) -> bool:
        """Whether it took the place of another."""
        if replaced := self._held.full():
            self._held.get_nowait()
        self._held.put_nowait(message)
        return replaced


class ChosenLook:
    """A look that has been checked, with its style read."""

    def __init__(self, easel: Easel, styles: Styles) -> None:
        self._easel, self._styles, self._turn = easel, styles, asyncio.Lock()
        self.look, self.settings = Look(style=styles.default), styles.settings(Look())

    async def change(self, changes: Look) -> Look:
        """Only the fields that were given. What is refused changes nothing."""
        async with self._turn:
            given = changes.model_dump(include=changes.model_fields_set & {*Look.model_fields})
            look = self.look.model_copy(update=given)
            look.style = look.style or self._styles.default
            kept = {} if "style" in given else {"style": self.settings["style"]}  # it may have been removed since
            settings, _ = await self._easel.for_frame(partial(self._checked, look, kept))
            self.look, self.settings = look, settings
            return look

    def _checked(self, look: Look, kept: dict[str, Any]) -> dict[str, Any]:
        with pixel_limit(self._easel.limits.pixels):
            settings = self._styles.settings(look.model_copy(update=dict.fromkeys(kept))) | kept
        return self._easel.quick.checked(**settings)


class Live:
    """One camera at a time is on air: it follows the live settings, and its frames go to every watcher."""

    def __init__(self, easel: Easel, styles: Styles) -> None:
        self.chosen = ChosenLook(easel, styles)
        self.on_air: WebSocket | None = None
        self.watchers: set[Newest] = set()

    def relay(self, frame: bytes) -> None:
        for watcher in self.watchers:
            watcher.put(frame)


class FrameSession:
    """Every frame gets one answer: the painted frame, `skipped` if a newer one came before its turn, or an `error`."""

    def __init__(
        self, socket: WebSocket, easel: Easel, camera: RemoteCamera, chosen: ChosenLook, live: Live | None
    ) -> None:
        self._socket, self._easel, self._camera, self._chosen, self._live = socket, easel, camera, chosen, live
        self._waiting, self._known = Newest(), chosen.look

    async def listen(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            if message.get("bytes") is None:
                await self._change(message["text"])
            elif self._waiting.put(message["bytes"]):
                await self._socket.send_json({"skipped": True})

    async def paint(self) -> None:
        socket, camera, live = self._socket, self._camera, self._live
        size, told = camera.wanted_size, set[str]()
        while True:
            frame = await self._waiting.take()
            if live and live.on_air is not socket:
                return await socket.close(_TAKEN_OVER, "Another camera has gone on air.")
            if self._chosen.look is not self._known:
                self._known = self._chosen.look
                await socket.send_json({"look": self._known.model_dump()})
            try:
                painted, notices = await self._easel.for_frame(partial(camera.paint, frame, self._chosen.settings))
            except ImpastoError as error:
                await socket.send_json({"error": str(error)})
                continue
            if live and live.on_air is socket:
                live.relay(painted)
            if camera.wanted_size and camera.wanted_size != size:
                size = camera.wanted_size
                await socket.send_json({"size": size[::-1]})
            if new := [notice for notice in notices if notice not in told and len(told) < 100]:
                told.update(new)
                await socket.send_json({"notices": new})
            await socket.send_bytes(painted)

    async def _change(self, text: str) -> None:
        try:
            self._known = await self._chosen.change(Look.model_validate_json(text))
        except (ValidationError, ImpastoError) as error:
            said = in_words(error) if isinstance(error, ValidationError) else str(error)
            await self._socket.send_json({"refused": said, "look": self._chosen.look.model_dump()})


async def _until_one_ends(*loops: Callable[[], Awaitable[None]]) -> None:
    tasks = [asyncio.ensure_future(loop()) for loop in loops]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for ended in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(ended, Exception) and not isinstance(ended, WebSocketDisconnect | WebSocketDisconnected):
            raise ended


def live_routes(easel: Easel, styles: Styles) -> APIRouter:
    router, live, streams = APIRouter(tags=["Live"]), Live(easel, styles), set[int]()

    @router.get("/live")
    async def get_live_settings() -> Look:
        """The settings of the camera that is on air."""
        return live.chosen.look

    @router.patch("/live")
    async def change_live_settings(changes: Look) -> Look:
        """Change the settings that are named, from the next frame on. The page and OBS follow."""
        return await live.chosen.change(changes)

    @router.post("/live")
    async def change_live_settings_by_url(changes: Annotated[LiveQuery, Query()], request: Request) -> Look:
        """The same, for a button that can send only a URL."""
        given = changes.model_dump(include={*request.query_params} & {*Look.model_fields})
        return await live.chosen.change(Look(**given))

    @router.websocket("/frames")
    async def frames(socket: WebSocket) -> None:
        if len(streams) >= easel.limits.streams:
            message = f"The server paints {len(streams)} streams at once. Close one."
            return await socket.send_denial_response(refusal(429, message))
        streams.add(id(socket))
        try:
            await stream(socket)
        finally:
            streams.discard(id(socket))
            if live.on_air is socket:
                live.on_air = None
                live.relay(b"")

    async def stream(socket: WebSocket) -> None:
        try:
            query = FramesQuery.model_validate(dict(socket.query_params))
            size = width_and_height(query.camera) if query.camera else None
            if size:
                with pixel_limit(easel.limits.frame_pixels):
                    check_size("The camera", *size)
            chosen = live.chosen if query.live else ChosenLook(easel, styles)
            await chosen.change(query)
        except ValidationError as error:
            return await socket.send_denial_response(refusal(400, in_words(error)))
        except ImpastoError as error:
            return await socket.send_denial_response(refusal(status_of(error), str(error)))
        camera, _ = await easel.for_frame(partial(RemoteCamera, easel.quick, size and size[::-1], query.fps))
        try:
            await socket.accept()
            live.on_air = socket if query.live else live.on_air
            session = FrameSession(socket, easel, camera, chosen, live if query.live else None)
            await _until_one_ends(session.listen, session.paint)
        finally:
            await easel.for_frame(camera.close)
        return None

    @router.websocket("/live/frames")
    async def watch(socket: WebSocket) -> None:
        async def listen() -> None:
            while (await socket.receive())["type"] == "websocket.receive":
                pass

        async def show() -> None:
            while True:
                await socket.send_bytes(await newest.take())

        await socket.accept()
        live.watchers.add(newest := Newest())
        try:
            await _until_one_ends(listen, show)
        finally:
            live.watchers.discard(newest)

    return router
