# Every alert rule, judged by `mcpsight watch --loki` and sent by it. Use this or the short rules, not both.
# Build the image in a clone (docker build -f server/Dockerfile -t IMAGE .), push it, and give it a channel:
#   kubectl create secret generic mcpsight-watch --from-literal MCPSIGHT_SLACK_WEBHOOK=URL
# That secret may also hold MCPSIGHT_NOTIFY, MCPSIGHT_LOKI_TENANT, MCPSIGHT_LOKI_USER and MCPSIGHT_LOKI_PASSWORD.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mcpsight-watch
data:
  # Read again when it changes. To probe a server, give its [servers.NAME] table a `probe` URL.
  config.toml: |
$limits
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mcpsight-watch
spec: # Open alerts and baselines, so that a restart repeats no message.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcpsight-watch
spec:
  replicas: 1 # Two would each send every message.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: mcpsight-watch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mcpsight-watch}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A Service named mcpsight would set variables that look like settings.
      securityContext: {runAsNonRoot: true, runAsUser: 10000, fsGroup: 10000}
      containers:
        - name: watch
          image: $image
          command: [mcpsight, watch, --loki, $loki_url, --config, /etc/mcpsight/config.toml, --listen, "0.0.0.0:9082"]
          envFrom:
            - secretRef: {name: mcpsight-watch}
          ports:
            - {name: metrics, containerPort: 9082}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 30
          volumeMounts:
            - {name: config, mountPath: /etc/mcpsight}
            - {name: state, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: mcpsight-watch}}
        - {name: state, persistentVolumeClaim: {claimName: mcpsight-watch}}
