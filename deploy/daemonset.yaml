# One agent on each node. Build the image from deploy/Dockerfile, and set it and the endpoint below.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: unspool-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: unspool-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: unspool-agent
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: unspool:0.1.0
          args:
            - agent
            - --all
            - --spool=/var/lib/unspool
            - --label=host.name=$(NODE_NAME)
            - --label=k8s.node.name=$(NODE_NAME)
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: http://otel-collector:4318
            - name: OTEL_EXPORTER_OTLP_HEADERS
              valueFrom:
                secretKeyRef:
                  name: unspool-agent
                  key: headers
                  optional: true
          securityContext:
            # This also shares the node's cgroup namespace, by which containers are told apart.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 1Gi
          volumeMounts:
            - name: spool
              mountPath: /var/lib/unspool
      volumes:
        - name: spool
          hostPath:
            path: /var/lib/unspool
            type: DirectoryOrCreate
