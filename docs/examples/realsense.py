import sys

import numpy as np
import pyrealsense2 as rs

import popout

pipeline, config, align = rs.pipeline(), rs.config(), rs.align(rs.stream.color)
if len(sys.argv) > 1:  # a recording instead of the camera
    config.enable_device_from_file(sys.argv[1])
profile = pipeline.start(config)
lens = profile.get_stream(rs.stream.color).as_video_stream_profile().get_intrinsics()
camera = lens.fx, lens.fy, lens.ppx, lens.ppy
scale = profile.get_device().first_depth_sensor().get_depth_scale()


def frames():
    while True:
        pair = align.process(pipeline.wait_for_frames())
        yield np.array(pair.get_color_frame().data), np.array(pair.get_depth_frame().data)


detector = popout.Detector()
for found in detector.stream(frames(), pick="nearest", depth_scale=scale, intrinsics=camera):
    print([(each.id, each.position) for each in found.objects], flush=True)
