# docs/kubernetes.md explains these. A `secret` or a `configMap` is the name of one in the release's namespace.

# Required: the NAME:TAG of an image from scripts/image.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: [] # Names.

# The origin that clients use. The default suits `kubectl port-forward`.
publicUrl: http://localhost:8080

database:
  url: "" # Required: postgres://USER@HOST[:PORT]/NAME[?OPTIONS], without the password.
  password: {secret: "", key: password}
  ca: {configMap: "", key: ca.pem} # Roots for sslmode=verify-full.

bucket:
  url: "" # Required: s3://NAME[/PREFIX].
  endpoint: "" # For a server other than Amazon's.
  region: ""
  # Holds AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. For a web identity, annotate node.serviceAccount instead.
  credentials: {secret: ""}

# Without a secret of yours, each is generated at the first install, and outlives the release.
masterKey: {secret: "", key: master-key}
apiKey: {secret: "", key: api-key}

control:
  replicas: 2
  # More options of `airlock serve`, without their dashes: {audit-days: 30, log-format: json}.
  options: {}
  env: []
  scratchSize: 24Gi # For uploads; more than the option uploads-mib.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  priorityClassName: ""

node:
  dataDir: /var/lib/airlock # On each machine.
  port: 8082 # On each machine's address, for replicas.
  healthPort: 8083 # On each machine's loopback.
  # As above: {block: [203.0.113.0/24], pool: [8], allow-emulation: true}.
  options: {}
  env: []
  volumes: []
  volumeMounts: []
  # Of the server alone. Sandboxes run outside the pod.
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  priorityClassName: ""
  serviceAccount:
    annotations: {}
  maxUnavailable: 1
  # Whether an upgrade first has every machine pull the image.
  pullAhead: true

service:
  type: ClusterIP
  port: 8080
  nodePort: 0 # Any.
  annotations: {}

# For the host of publicUrl, and all names below it.
ingress:
  enabled: false
  className: ""
  annotations: {}
  tls: {secret: ""}

# For the replicas. No policy applies to nodes, which have their machines' networks.
networkPolicy:
  enabled: true
  clients: [] # Who may reach the API, as a policy's peers. By default, anybody.
  machines: [] # The ranges that machines' traffic comes from and goes to. By default, any.
  egress: [] # More rules.
