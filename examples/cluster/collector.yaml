# Puts the results back in order, and leaves out/cluster/000001.png onward.
name: collector
source:
  nats:
    url: ${NATS_URL:-nats://127.0.0.1:4222}
    stream: RESULTS
    subject: edges.results
    create: true
    consumer: collector
stages:
  - reorder: {window: 256, max_wait: 15s}
sink:
  file: {path: out/cluster/}
