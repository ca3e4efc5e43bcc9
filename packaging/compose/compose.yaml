# docker compose up                                 this machine's GPUs
# docker compose -f compose.yaml -f demo.yaml up    a simulated node
name: amd-exporter

x-common: &common
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  exporter:
    <<: *common
    build: ../..
    command: ["--path.rootfs=/host"]
    read_only: true
    volumes:
      - /sys:/host/sys:ro
      - /proc:/host/proc:ro
      - state:/var/lib/amd-exporter
    # The host's name tells its state from that of another node.
    uts: host
    # KFD hides the GPUs whose render nodes the device cgroup forbids. No node is passed in, so none can be opened.
    device_cgroup_rules: ["c 226:* rw"]
    ports: ["127.0.0.1:9450:9450"]

  prometheus:
    <<: *common
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../alerts/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *common
    image: grafana/grafana:12.1.0
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/amd-exporter.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/amd-exporter.yml:ro
      - ../../dashboards:/etc/grafana/dashboards:ro
      # Grafana searches subfolders, and this one's JSON files are not dashboards.
      - type: tmpfs
        target: /etc/grafana/dashboards/source
        tmpfs: {mode: 0755}
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

volumes:
  state:
  prometheus:
  grafana:
