# Reads a video once, and keeps a small copy of it and the masks of some frames in which something moves.
#
#   penstock run examples/branches.yaml
#   penstock run examples/branches.yaml --in clip.mp4
name: branches
source:
  pattern: {frames: 60}
stages:
  - resize: {width: 320}
  - branch:
      stages:
        - motion: {threshold: 25}
        - filter: score > 0.005
        - sample: {every: 10}
      sink:
        file: {path: out/branches/moving/}
        name: masks
sink:
  file: {path: out/branches/small.y4m}
  name: copy
