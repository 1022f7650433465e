import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

import sdk
from tests.commands import wait_for
from tests.media_files import number_of, write_clip
from tests.painting import GREEN, RED, painting, photo, stylizer
from tests.sdk.server.helpers import decoded, distance, encoded, upload
from tests.segmenters import portrait

PHOTO = encoded(photo())


def test_paint_gives_the_file_that_a_job_writes(client, tmp_path):
    tags = Image.Exif()
    tags[0x013B], tags[0x0112] = "An author", 6
    (tmp_path / "in.jpg").write_bytes(data := encoded(photo(), "JPEG", exif=tags))
    settings = {"strength": 0.7, "stroke": 9, "keep_color": True, "texture": 0.4, "alpha": 0.2, "quality": 80}
    sdk.stylize_file(stylizer(GREEN), tmp_path / "in.jpg", tmp_path / "out.jpg", size=(90, 90), **settings)
    answer = client.post("/paint", files={"image": data, "style": encoded(GREEN)}, data=settings | {"size": "90x90"})
    assert answer.headers["content-type"] == "image/jpeg"
    assert answer.content == (tmp_path / "out.jpg").read_bytes()
    assert b"An author" in answer.content
    assert b"An author" not in client.post("/paint", files={"image": data}, data={"metadata": False}).content


def test_presets_masks_and_transparency(client):
    assert client.get("/presets").json() == sdk.presets()
    frame, inside = portrait()
    for fields, files in (
        ({"mask": "background"}, {}),
        ({}, {"mask": encoded(np.dstack([~inside * np.uint8(255)] * 3))}),
    ):
        answer = client.post(
            "/paint", files={"image": encoded(frame), **files}, data={"style": "starry-night", **fields}
        )
        change = np.abs(decoded(answer.content).astype(int) - frame)
        assert not change[45:75, 65:95].any() and change[:10].mean() > 10
    cut_out = encoded(np.dstack([inside * np.uint8(255), frame]))
    kept = client.post("/paint", files={"image": cut_out})
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(kept.content)))[..., 3] > 0, inside)
    flat = client.post("/paint", files={"image": cut_out}, data={"format": "jpg"})
    assert any("laid on white" in notice for notice in json.loads(flat.headers["impasto-notices"]))


def test_sixteen_clients_each_get_their_own_style(client):
    styles = [painting(16 * index, 255 - 16 * index, 85 * (index % 4)) for index in range(16)]
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda style: client.post("/paint", files={"image": PHOTO, "style": encoded(style)}), styles)
    alone = stylizer()
    for style, answer in zip(styles, answers, strict=True):
        np.testing.assert_array_equal(decoded(answer.content), alone.run(photo(), style=style))


def test_bad_requests_are_told_the_cause(client, held):
    cases = [
        ({"image": ("notes é.txt", b"hello")}, {}, "notes é.txt is not an image"),
        ({"image": ("half.png", PHOTO[:900])}, {}, "half.png is cut short"),
        ({"image": ("none.png", b"")}, {}, "none.png is empty"),
        ({"image": PHOTO, "style": ("a.txt", b"hello")}, {}, "a.txt is not an image"),
        ({"image": PHOTO, "style": ("a.style", b"PK\3\4")}, {}, "a.style is damaged"),
        ({"style": PHOTO}, {}, "image: Field required"),
        ({"image": PHOTO}, {"style": "nobody"}, "starry-night"),
        ({"image": PHOTO}, {"strength": 2}, "strength:"),
        ({"image": PHOTO}, {"stroke": "nan"}, "stroke:"),
        ({"image": PHOTO}, {"strenght": 1}, "strenght: there is no such field"),
        ({"image": PHOTO}, {"size": "0x5"}, "size:"),
    ]
    for files, fields, cause in cases:
        answer = client.post("/paint", files=files, data=fields)
        assert (answer.status_code, cause in answer.json()["detail"]) == (400, True), answer.text
    answer = client.post("/uploads", files={"file": ("../../<b>%04d.mp4", b"hello")})
    assert answer.json()["detail"].startswith("<b>%04d.mp4 is not an image or a video")
    assert held() == []


def test_an_upload_is_previewed_small_and_painted_whole(client, held):
    large = photo(1100, 1500)
    facts = upload(client, encoded(large, "BMP"), "large.bmp")
    assert (facts["kind"], facts["width"], facts["height"]) == ("picture", 1500, 1100)
    path = f"/uploads/{facts['id']}"

    def view(**query):
        return decoded(client.get(f"{path}/paint", params={"strength": 0, **query}).content)

    assert 1e6 < view(preview=True).size / 3 < 1.2e6
    assert view(preview=True, stroke=0.5).shape == large.shape  # or the marks would be broader than the download's
    np.testing.assert_array_equal(view(format="bmp"), large)
    assert client.delete(path).status_code == 204
    assert (client.get(f"{path}/paint").status_code, held()) == (404, [])


def test_a_video_is_scrubbed(client, tmp_path):
    write_clip(tmp_path / "clip.mp4", 24)
    facts = upload(client, (tmp_path / "clip.mp4").read_bytes(), "clip.mp4")
    assert (facts["kind"], facts["seconds"], facts["fps"]) == ("video", 1, 24)
    views = (client.get(f"/uploads/{facts['id']}/paint?strength=0&preview=true&start={at}") for at in (0, 0.5, 99))
    assert [number_of(decoded(view.content)[..., ::-1]) for view in views] == [0, 12, 23]


def test_what_lies_unused_goes(start, held):
    client = start(kept_seconds=0.5)
    upload(client, PHOTO)
    assert held() == ["source.png"]
    wait_for(lambda: not held())


def test_paintings_are_remembered_until_they_are_removed(start, tmp_path):
    first = start()
    added = first.post("/styles", files={"file": ("Crème <rouge>.png", encoded(RED))}).json()
    assert added["name"].startswith("creme-rouge-") and added["title"] == "Crème <rouge>"
    later = start()
    assert added in later.get("/styles").json()
    answer = later.post("/paint", files={"image": PHOTO}, data={"style": added["name"]})
    assert distance(decoded(answer.content), stylizer(RED).run(photo())) == 0
    assert later.get(f"/styles/{added['name']}").content == encoded(RED)
    assert [later.delete(f"/styles/{name}").status_code for name in (added["name"], "starry-night")] == [204, 404]
    assert not any((tmp_path / "paintings").iterdir())


def test_the_usual_slips_in_a_request_are_told_their_cure(client):
    def refused(**fields):
        parts = {"image": PHOTO} | {name: (None, text) for name, text in fields.items()}
        return client.post("/paint", files=parts).json()["detail"]

    assert "-F image=@FILE" in refused(image="photo.jpg")
    assert "-F style=@FILE" in refused(style="painting.jpg")
    assert "such as 1920x1080" in refused(size="1080p")
