# Makes a JPEG thumbnail of each picture in a folder. SIZE sets the longer side.
#
#   penstock run examples/thumbnails.yaml --in photos
name: thumbnails
stages:
  - resize:
      width: ${SIZE:-320}
      height: ${SIZE:-320}
      fit: contain
sink:
  file: {path: out/thumbnails/*.jpg, quality: 85}
