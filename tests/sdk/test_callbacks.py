import threading

from PIL import Image

import sdk
from tests.painting import photo
from tests.toy_studio import toy_studio


def test_a_progress_callback_may_use_the_stylizer_that_is_painting(tmp_path, monkeypatch):
    monkeypatch.setattr("sdk.shield._PATIENCE_SECONDS", 0.1)
    Image.fromarray(photo(32, 32)).save(source := tmp_path / "in.png")
    stylizer, told = sdk.Stylizer(toy_studio(), style=photo(64, 64), device="cpu"), []

    def progress(done, total):
        stylizer.strength = 0.9
        told.append(done / total)

    arguments = (stylizer, source, tmp_path / "out.png")
    job = threading.Thread(target=sdk.stylize_file, args=arguments, kwargs={"progress": progress}, daemon=True)
    job.start()
    job.join(120)
    assert not job.is_alive() and (tmp_path / "out.png").exists()
    assert len(told) > 5 and told == sorted(told)
