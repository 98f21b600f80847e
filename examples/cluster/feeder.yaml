# Publishes a drawn scene, each frame as a JPEG.
name: feeder
source:
  pattern:
    width: 640
    height: 360
    frames: ${FRAMES:-120}
    fps: 30
sink:
  nats:
    url: ${NATS_URL:-nats://127.0.0.1:4222}
    stream: JOBS
    subject: edges.jobs
    create: true
    encode: jpeg
