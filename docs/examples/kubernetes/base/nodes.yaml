apiVersion: apps/v1
kind: Deployment
metadata:
  name: hookrun
  labels:
    hookrun/step: nodes
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: hookrun
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hookrun
    spec:
      serviceAccountName: hookrun
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hookrun
          image: hookrun
          command: [hookctl, serve, --http=0.0.0.0:8642]
          ports:
            - {name: http, containerPort: 8642}
          # It fails while the database is away. The other does not, since a restart would not help.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          env:
            - name: HOOKRUN_DATABASE
              valueFrom:
                secretKeyRef: {name: hookrun-database, key: runtime}
            # Without it, each node makes a token of its own for its console and its metrics.
            - name: HOOKRUN_CONSOLE_TOKEN
              valueFrom:
                secretKeyRef: {name: hookrun-console, key: token, optional: true}
            # Not the volume itself, to which every user may write.
            - {name: HOOKCTL_HOME, value: /var/lib/hookrun/home}
            - {name: TMPDIR, value: /var/lib/hookrun}
            - {name: HOOKRUN_SETTINGS_FILE, value: /etc/hookrun/settings/hookrun.toml}
            - {name: HOOKRUN_SECRET_KEY_FILE, value: /etc/hookrun/key/secret.key}
          volumeMounts:
            - {name: home, mountPath: /var/lib/hookrun}
            - {name: settings, mountPath: /etc/hookrun/settings, readOnly: true}
            - {name: key, mountPath: /etc/hookrun/key, readOnly: true}
      volumes:
        - name: home
          emptyDir: {sizeLimit: 2Gi}
        - name: settings
          configMap: {name: hookrun-settings}
        - name: key
          secret: {secretName: hookrun-key, defaultMode: 0440}
