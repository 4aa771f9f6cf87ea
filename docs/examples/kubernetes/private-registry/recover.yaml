apiVersion: batch/v1
kind: Job
metadata:
  name: hookrun-recover-unreleased
spec:
  template:
    spec:
      containers:
        - name: hookrun
          volumeMounts:
            - {name: registry, mountPath: /etc/hookrun/registry, readOnly: true}
      volumes:
        # The job reads it through `fsGroup`. hookrun refuses the default mode, 0644.
        - name: registry
          secret: {secretName: hookrun-registry, defaultMode: 0440}
