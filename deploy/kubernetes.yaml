# A traced server with the monitor as its sidecar. Needs Kubernetes 1.29 or later.
#
# Both containers use one image, which holds app.traced, app.traced.libs/ and hardrace,
# so the monitor finds the symbols at the paths that the trace gives. They share the
# trace folder and the user. They need not share a PID namespace.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 1
  selector:
    matchLabels:
      app: app
  template:
    metadata:
      labels:
        app: app
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9466"
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
      volumes:
        # It outlives restarts of either container, but not the pod.
        - name: hardrace
          emptyDir:
            sizeLimit: 512Mi
      initContainers:
        # With restartPolicy Always it starts before the server and is stopped after it.
        # It has no probe, since a failing one would take the server out of service.
        - name: hardrace-monitor
          restartPolicy: Always
          image: registry.example/app:traced
          command: [/usr/local/bin/hardrace, monitor, /hardrace/traces, --format, json, --output, /hardrace/report.json, --listen, ":9466"]
          ports:
            - name: hardrace
              containerPort: 9466
          volumeMounts:
            - name: hardrace
              mountPath: /hardrace
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        - name: app
          image: registry.example/app:traced
          command: [/app/app.traced]
          env:
            - name: HARDRACE_DIR
              value: /hardrace/traces
            # Well below the volume's sizeLimit, past which the pod is evicted.
            - name: HARDRACE_MAX_SIZE
              value: 256M
            - name: HARDRACE_BUDGET
              value: 1%
          volumeMounts:
            - name: hardrace
              mountPath: /hardrace
