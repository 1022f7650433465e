"""The page, in Chromium."""

import base64
import shlex
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import sdk
from tests.commands import IMPASTO, wait_for
from tests.media_files import number_of, read_video, write_clip
from tests.painting import GREEN, RED, photo
from tests.sdk.server.helpers import decoded, distance, encoded
from tests.segmenters import portrait
from tests.toy_studio import toy_studio

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
slow = pytest.mark.slow
expect.set_options(timeout=60_000)
PIXELS = """(shown) => {
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [shown.naturalWidth ?? shown.width, shown.naturalHeight ?? shown.height];
  canvas.getContext("2d").drawImage(shown, 0, 0);
  return canvas.toDataURL();
}"""
HAND_OVER = """(target, [how, name, bytes]) => {
  const files = new DataTransfer();
  files.items.add(new File([new Uint8Array(bytes)], name));
  const options = { bubbles: true, dataTransfer: files, clipboardData: files };
  target.dispatchEvent(how === "drop" ? new DragEvent(how, options) : new ClipboardEvent(how, options));
}"""


@pytest.fixture(scope="module")
def browser():
    fake_camera = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=fake_camera)


@pytest.fixture
def visit(browser, start):
    """Opens a page. None may meet a fault, or ask another server for anything."""
    context, faults = browser.new_context(viewport={"width": 1100, "height": 800}), []
    context.set_default_timeout(60_000)

    def visit(client, path="/"):
        page, own = context.new_page(), (client.server.url, f"blob:{client.server.url}")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(client.server.link(path))
        if path == "/":
            page.wait_for_selector("#after img")
        return page

    yield visit
    context.close()
    assert faults == []


def pixels(page, selector="#after > *"):
    return decoded(base64.b64decode(page.eval_on_selector(selector, PIXELS).partition(",")[2]))


def pick(page, data, name="photo.png", button="#open"):
    with page.expect_file_chooser() as chooser:
        page.click(button)
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": data})


def open_photo(page, bgr, name="photo.png"):
    pick(page, encoded(bgr), name)
    page.wait_for_function("(width) => document.querySelector('#after img').naturalWidth === width", arg=bgr.shape[1])


def downloaded(page, button="#download"):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def run_shown_command(page, folder):
    """In a real shell. Gives the file that it writes."""
    command = page.text_content("#command")
    line = command.replace("impasto", shlex.join(IMPASTO), 1) + " --device cpu --threads 1"
    subprocess.run(line, shell=True, cwd=folder, check=True)
    return folder / shlex.split(command)[-1]


def hue(bgr):
    return ["blue", "green", "red"][bgr.mean((0, 1)).argmax()]


def test_a_photo_is_opened_repainted_and_downloaded(visit, client):
    page = visit(client)
    open_photo(page, photo())
    assert distance(pixels(page), photo()) > 20
    page.press("#strength", "Home")
    wait_for(lambda: distance(pixels(page), photo()) < 6)
    assert "stylize photo.png" in page.text_content("#command") and "--strength 0" in page.text_content("#command")
    assert distance(decoded(downloaded(page).read_bytes()), photo()) < 4


@slow
def test_drop_paste_samples_thumbnails_and_a_bad_file(visit, client, held):
    page = visit(client)
    expect(page.locator(".thumb img")).to_have_count(len(sdk.presets()))
    thumbnails = {pixels(page, f".tile:has([value='{name}']) img").tobytes() for name in sdk.presets()}
    assert len(thumbnails) == len(sdk.presets())
    for how, width in (("drop", 70), ("paste", 80)):
        page.eval_on_selector("#wall", HAND_OVER, [how, f"{how}.png", list(encoded(photo(50, width)))])
        expect(page.locator("#facts")).to_contain_text(f"{width}")
        expect(page.locator("#command")).to_contain_text(f"{how}.png")
    pick(page, b"hello", "<img src=x>.jpg")
    expect(page.get_by_role("alert")).to_contain_text("<img src=x>.jpg is not an image")
    page.click("[data-sample='coffee.jpg']")
    wait_for(lambda: pixels(page).shape == (700, 1050, 3))
    wait_for(lambda: held() == ["source.jpg"])
    page.goto("about:blank")
    wait_for(lambda: not held())


@slow
def test_own_paintings_are_remembered_and_the_command_gives_the_download(visit, client, tmp_path):
    page, frame = visit(client), portrait()[0]
    photo_name, painting_name = "-it's $(me) <b>.png", "red & `bold`.png"
    (tmp_path / photo_name).write_bytes(encoded(frame)), (tmp_path / painting_name).write_bytes(encoded(RED))
    pick(page, encoded(RED), painting_name, "#add")
    expect(page.locator("#style-title")).to_have_text("red & `bold`")
    page.reload()
    page.wait_for_selector("#after img")
    page.get_by_role("radio", name="red & `bold`").check()
    open_photo(page, frame, photo_name)
    page.get_by_role("radio", name="Background").check()
    wait_for(lambda: distance(pixels(page)[50:70, 70:90], frame[50:70, 70:90]) < 3)
    assert hue(pixels(page)[:10]) == "red"
    for slider, value in (("Strength", "0.8"), ("Brush size", "1"), ("Marks in flat areas", "0.3")):
        page.get_by_role("slider", name=slider).fill(value)
    page.get_by_role("switch", name="Keep the original colours").check()
    assert "--strength 0.8 --stroke 2 --texture 0.3 --mask background" in page.text_content("#command")
    assert downloaded(page).read_bytes() == run_shown_command(page, tmp_path).read_bytes()
    page.eval_on_selector("#styles", HAND_OVER, ["drop", "green.png", list(encoded(GREEN))])
    expect(page.locator("#style-title")).to_have_text("green")
    page.get_by_role("button", name="Remove green").click()
    expect(page.locator("#style-title")).to_have_text("Starry Night")


@slow
def test_the_divider_and_the_100_percent_view_by_keyboard_and_mouse(visit, client):
    page, large = visit(client), photo(1200, 1800)
    pick(page, encoded(large, "JPEG"), "large.jpg")
    wait_for(lambda: pixels(page).shape[1] > 1200)

    def seen():
        return decoded(page.locator("#view").screenshot())

    page.press("#divider", "Home")
    after = seen()
    page.press("#divider", "End")
    before, box = seen(), page.locator("#view").bounding_box()
    assert distance(before, after) > 20
    page.mouse.move(box["x"] + box["width"] - 5, middle := box["y"] + 20)
    page.mouse.down(), page.mouse.move(box["x"] + box["width"] / 2, middle), page.mouse.up()
    halved = seen()
    assert distance(halved[:, :150], before[:, :150]) < 1 and distance(halved[:, -190:-40], after[:, -190:-40]) < 1
    page.press("#zoom", "Enter")
    wait_for(lambda: pixels(page).shape == pixels(page, "#before img").shape == large.shape)
    box = page.locator("#after img").bounding_box()
    page.press("#view", "ArrowRight")
    assert (box["width"], box["x"] - page.locator("#after img").bounding_box()["x"]) == (1800, 80)
    page.press("[value='starry-night']", "ArrowRight")
    expect(page.locator("#command")).not_to_contain_text("starry-night")


@slow
@pytest.mark.parametrize("width", [320, 390, 800])
def test_nothing_overflows_a_narrow_screen(visit, client, width):
    page = visit(client)
    page.set_viewport_size({"width": width, "height": 700})
    page.locator("#download").scroll_into_view_if_needed()
    assert page.evaluate("document.documentElement.scrollWidth") == width
    expect(page.locator("#view")).to_be_in_viewport(ratio=0.99)


@slow
def test_a_video_is_scrubbed_cancelled_painted_played_and_downloaded(visit, client, tmp_path, held):
    page = visit(client)
    write_clip(tmp_path / "clip.mp4", 240, size=(160, 120))
    pick(page, (tmp_path / "clip.mp4").read_bytes(), "clip.mp4")
    expect(page.locator("#timeline")).to_be_visible()
    for _ in range(7):
        page.press("#start", "ArrowRight")
    wait_for(lambda: number_of(pixels(page, "#before img")[..., ::-1]) == 7)
    page.click("#begin")
    expect(page.locator("#job-text")).to_contain_text("%")
    page.click("#cancel")
    wait_for(lambda: held() == ["source.mp4"])
    page.route("**/jobs/*", lambda route: route.abort(), times=2)  # the network drops out for a moment
    page.click("#begin")
    page.wait_for_selector("#after video")
    page.wait_for_function("() => document.querySelector('#after video').currentTime > 0.2")
    served, own = read_video(downloaded(page)).frames, read_video(run_shown_command(page, tmp_path)).frames
    assert len(served) == 240 and max(map(distance, served, own)) == 0


@slow
def test_studio_forms_is_cancelled_and_is_downloaded(visit, start, engines, tmp_path, held):
    page = visit(start(replace(engines, live=None, studio=str(toy_studio().save(tmp_path / "studio.engine")))))
    (tmp_path / "photo.png").write_bytes(encoded(photo()))
    open_photo(page, photo())
    live, forming = pixels(page), set()
    page.click("#begin")
    wait_for(lambda: forming.add(pixels(page).tobytes()) or len(forming) > 2)
    expect(page.locator("#download")).to_be_disabled()
    page.click("#cancel")
    wait_for(lambda: distance(pixels(page), live) == 0 and held() == ["source.png"])
    page.get_by_role("slider", name="boldness").fill("0.8")
    page.click("#begin")
    expect(page.locator("#download")).to_have_text("Download the studio painting")
    finished = pixels(page)
    assert distance(finished, live) > 5
    page.press("#strength", "Home")
    wait_for(lambda: distance(pixels(page), photo()) < 6)
    page.click("#show")
    assert distance(pixels(page), finished) == 0
    assert downloaded(page).read_bytes() == run_shown_command(page, tmp_path).read_bytes()


@slow
def test_the_camera_obs_a_script_and_a_snapshot_behind_a_token(visit, start):
    client = start(token="a-token")
    client.headers["authorization"] = "Bearer a-token"
    red = client.post("/styles", files={"file": ("red.png", encoded(RED))}).json()["name"]
    obs, page = visit(client, "/obs"), visit(client)
    assert (page.url, page.text_content("#obs")) == (f"{client.server.url}/", obs.url)
    page.click("#camera")
    page.wait_for_function("() => document.querySelector('#after canvas')?.dataset.frames > 5")
    page.check(f"[value='{red}']")
    wait_for(lambda: hue(pixels(page)) == hue(pixels(obs, "canvas")) == "red")
    snapshot = decoded(downloaded(page, "#snapshot").read_bytes())
    assert (snapshot.shape, hue(snapshot)) == ((720, 1280, 3), "red")
    green = client.post("/styles", files={"file": ("green.png", encoded(GREEN))}).json()["name"]
    client.post(f"/live?style={green}&strength=0.9")
    expect(page.locator("#command")).to_contain_text("--style green.png --strength 0.9")
    wait_for(lambda: hue(pixels(obs, "canvas")) == "green")
    page.click("#camera")
    wait_for(lambda: not pixels(obs, "canvas").any())

    # A hidden page is told of no frames.
    page.evaluate("() => { HTMLVideoElement.prototype.requestVideoFrameCallback = () => {}; }")
    page.click("#camera")
    wait_for(lambda: pixels(obs, "canvas").any())
    first = pixels(obs, "canvas")
    wait_for(lambda: not np.array_equal(first, pixels(obs, "canvas")))


@slow
def test_offline_the_controls_say_how_to_get_their_downloads(visit, start, engines, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    page = visit(start(replace(engines, studio="studio", mask_model=None)))
    expect(page.locator("#people-hint")).to_contain_text("downloads 0.5 MB")
    page.click("[value=person]")
    expect(page.locator("#people-hint")).to_contain_text("--mask-model")
    expect(page.get_by_role("alert")).to_contain_text("onnx/model.onnx")
    expect(page.locator("#begin")).to_be_in_viewport(ratio=1)
    assert len(page.text_content("#people-hint")) < 100
    expect(page.get_by_role("radio", name="Everything")).to_be_checked()
    page.click("#begin")
    expect(page.get_by_role("alert")).to_contain_text("impasto serve --studio")
    expect(page.locator("#begin")).to_be_visible()


@slow
def test_a_forgotten_upload_is_sent_again_and_the_api_has_a_page(visit, start, held):
    client = start(kept_seconds=2)
    page = visit(client)
    open_photo(page, photo())
    wait_for(lambda: not held())
    page.press("#strength", "Home")
    wait_for(lambda: distance(pixels(page), photo()) < 6)
    expect(visit(client, "/docs").locator("details[open]")).to_contain_text("keep_color")


@slow
def test_a_phone_shows_that_there_are_more_styles(visit, client):
    page = visit(client)
    for width in (360, 375, 390, 412, 430):
        page.set_viewport_size({"width": width, "height": 800})
        assert width - 80 < page.locator(".tile").nth(2).bounding_box()["x"] < width - 20


@slow
def test_a_good_painting_clears_the_error_of_a_bad_one(visit, client):
    page = visit(client)
    pick(page, b"a note", "note.txt", "#add")
    expect(page.get_by_role("alert")).to_contain_text("note.txt")
    pick(page, encoded(GREEN), "green.png", "#add")
    expect(page.locator("#style-title")).to_have_text("green")
    assert page.is_hidden("#message")
