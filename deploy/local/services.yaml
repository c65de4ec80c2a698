# PostgreSQL and an S3 server for a trial on one machine, whose /var/lib/airlock-services holds their data.
# `install` fills in the image, and makes the secret.
apiVersion: apps/v1
kind: Deployment
metadata: {name: services}
spec:
  selector: {matchLabels: {app: services}}
  strategy: {type: Recreate}
  template:
    metadata: {labels: {app: services}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      containers:
        - name: postgres
          image: IMAGE
          args: [postgres]
          env:
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: services, key: password}}}
          readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /data}]
        - name: s3
          image: IMAGE
          args: [s3]
          securityContext: {capabilities: {add: [SYS_ADMIN]}} # run_seaweedfs mounts a /tmp of its own.
          lifecycle: {postStart: {exec: {command: [/opt/services/service, make-bucket]}}}
          readinessProbe: {tcpSocket: {port: 8333}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: data, hostPath: {path: /var/lib/airlock-services, type: DirectoryOrCreate}}
---
apiVersion: v1
kind: Service
metadata: {name: services}
spec:
  selector: {app: services}
  ports:
    - {name: postgres, port: 5432}
    - {name: s3, port: 8333}
