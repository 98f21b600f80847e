# Finds edges. Run it on as many machines as you like.
name: worker
source:
  nats:
    url: ${NATS_URL:-nats://127.0.0.1:4222}
    stream: JOBS
    subject: edges.jobs
    create: true
    consumer: workers
    ack_wait: 5s
stages:
  - gray
  - gaussian: {size: 5, sigma: 1.2}
  - sobel
sink:
  nats:
    url: ${NATS_URL:-nats://127.0.0.1:4222}
    stream: RESULTS
    subject: edges.results
    create: true
