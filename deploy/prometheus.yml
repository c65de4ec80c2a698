# Prometheus's side of the dashboard in grafana/. It needs an operator's key, in a file that only it can read:
#
#   sudo install -m 600 -o prometheus /dev/null /etc/prometheus/airlock-key
#   airlock key create prometheus --role admin | sudo tee /etc/prometheus/airlock-key >/dev/null

scrape_configs:
  - job_name: airlock
    scrape_interval: 15s
    authorization:
      credentials_file: airlock-key # Beside this file.
    static_configs:
      - targets: ["127.0.0.1:8080"]
    # For a server with TLS, name it above as its certificate does. Under its local CA, copy ca.pem here too.
    # scheme: https
    # tls_config:
    #   ca_file: ca.pem
