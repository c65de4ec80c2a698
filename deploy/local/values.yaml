# The chart's values for a trial on one machine, beside services.yaml.
imagePullPolicy: Never
database:
  url: postgres://airlock@services/airlock
  password: {secret: services}
bucket:
  url: s3://airlock
  endpoint: http://services:8333
  credentials: {secret: services}
control:
  resources: {requests: {cpu: 50m}}
node:
  options: {allow-emulation: true}
  resources: {requests: {cpu: 50m}}
service: {type: NodePort, nodePort: 30080}
