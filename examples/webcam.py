"""Paint a camera, live. Any key quits.

python examples/webcam.py STYLE [CAMERA_NUMBER or VIDEO]
"""

import sys

import cv2

import sdk

source = sys.argv[2] if len(sys.argv) > 2 else "0"
camera = cv2.VideoCapture(int(source) if source.isdigit() else source)
if not camera.isOpened():
    sys.exit(f"Cannot open camera {source}.")
with sdk.Stylizer(style=sys.argv[1]) as stylizer, stylizer.stream() as stream:
    while (frame := camera.read()[1]) is not None and cv2.pollKey() < 0:
        cv2.imshow("Impasto", stream.run(frame))
camera.release()
