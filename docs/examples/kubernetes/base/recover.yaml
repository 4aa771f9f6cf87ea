apiVersion: batch/v1
kind: Job
metadata:
  name: hookrun-recover-unreleased
  labels:
    hookrun/step: recover
spec:
  activeDeadlineSeconds: 600
  backoffLimit: 0
  ttlSecondsAfterFinished: 604800
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: hookrun-recover
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hookrun
          image: hookrun
          command: [hookctl, recover, --packages]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 512Mi}
          env:
            - name: HOOKRUN_DATABASE
              valueFrom:
                secretKeyRef: {name: hookrun-database, key: packages}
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
