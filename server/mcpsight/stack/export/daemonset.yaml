# One shipper on each node, for promtail/kubernetes.yaml. It needs no access to the Kubernetes API.
# $note
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: mcpsight-$name
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mcpsight-$name}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mcpsight-$name}
    spec:
      automountServiceAccountToken: false
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      containers:
        - name: $name
          image: $image
          args: $args
          env:
            - name: MCPSIGHT_HOST
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          securityContext:
            runAsUser: 0 # Pod logs are root's.
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          readinessProbe:
            httpGet: {path: $ready, port: 9080}
          volumeMounts:
            - {name: config, mountPath: /etc/promtail}
            - {name: login, mountPath: /etc/loki-login}
            - {name: positions, mountPath: /var/lib/promtail}
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
            # Where the runtime is Docker, the pod logs are links to here:
            # - {name: docker, mountPath: /var/lib/docker/containers, readOnly: true}
      volumes:
        - {name: config, configMap: {name: mcpsight-promtail}}
        - {name: login, secret: {secretName: mcpsight-loki-login, optional: true}}
        # On the node, or a new pod would ship every line again.
        - {name: positions, hostPath: {path: /var/lib/mcpsight-$name, type: DirectoryOrCreate}}
        - {name: pods, hostPath: {path: /var/log/pods}}
        # - {name: docker, hostPath: {path: /var/lib/docker/containers}}
