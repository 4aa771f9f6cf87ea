apiVersion: batch/v1
kind: Job
metadata:
  name: hookrun-migrate-unreleased
  labels:
    hookrun/step: migrate
spec:
  activeDeadlineSeconds: 600
  backoffLimit: 0
  ttlSecondsAfterFinished: 604800
  template:
    spec:
      restartPolicy: Never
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
          command:
            - hookctl
            - migrate
            - --packages-role=hookrun_packages
            - --runtime-role=hookrun_runtime
            - --outbox-role=hookrun_outbox
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 256Mi}
          env:
            - name: HOOKRUN_DATABASE
              valueFrom:
                secretKeyRef: {name: hookrun-database, key: migration}
