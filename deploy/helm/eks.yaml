# Reference values for EKS, with RDS and S3. They were never run on AWS; see docs/kubernetes.md.
# Replace the examples, and add --set image=NAME:TAG.

publicUrl: https://sandboxes.example.com

database:
  # The instance's or the writer's own endpoint. Replicas hold locks for as long as their sessions.
  url: postgres://airlock@database.example.com:5432/airlock?sslmode=verify-full
  password: {secret: airlock-database}
  ca: {configMap: rds-ca, key: global-bundle.pem}

bucket:
  url: s3://example-airlock
  region: us-east-1

control:
  replicas: 3
  options: {log-format: json}

node:
  # A group of machines with KVM, such as m7i.metal-24xl, with this label and taint.
  nodeSelector: {airlock: node}
  tolerations:
    - {key: airlock, value: node, effect: NoSchedule}
  serviceAccount:
    annotations:
      # It must trust system:serviceaccount:NAMESPACE:airlock-node, and allow s3:ListBucket on the bucket, and
      # s3:GetObject, s3:PutObject and s3:DeleteObject on its objects.
      eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/airlock-node
  options:
    log-format: json
    # Public addresses that trust the machines' own, such as those of the cluster's public endpoint.
    block: [203.0.113.0/24]

# For the AWS Load Balancer Controller. The certificate must also cover *.sandboxes.example.com.
ingress:
  enabled: true
  className: alb
  annotations:
    alb.ingress.kubernetes.io/scheme: internet-facing
    alb.ingress.kubernetes.io/target-type: ip
    alb.ingress.kubernetes.io/listen-ports: '[{"HTTPS": 443}]'
    alb.ingress.kubernetes.io/certificate-arn: arn:aws:acm:us-east-1:111122223333:certificate/example
    alb.ingress.kubernetes.io/healthcheck-path: /health/ready
    alb.ingress.kubernetes.io/load-balancer-attributes: idle_timeout.timeout_seconds=3600

networkPolicy:
  machines: [10.0.0.0/16] # The VPC.
